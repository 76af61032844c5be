"""The benchmark's figures as text."""

from typing import Any

_COLUMNS = {
    "training_samples_per_second": ("train/s", ".1f"),
    "rollout_samples_per_second": ("rollout/s", ".1f"),
    "peak_tensor_mb": ("peak MB", ".0f"),
    "share_waiting_for_data": ("waiting", ".1%"),
    "share_of_matrix_peak": ("of peak", ".0%"),
    "step_over_bare_blocks": ("step/bare", ".2f"),
}


def summary(results: dict[str, Any]) -> str:
    hardware, models = results["hardware"], results["models"]
    lines = [
        "{device} ({processor}, {threads} threads), matrix peak {matrix_peak_gflops:,.0f} GFLOP/s "
        "in {precision}".format(**hardware),
    ]
    if models:
        lines.append(f"{'model':<18}" + "".join(f"{title:>11}" for title, _ in _COLUMNS.values()))
    for name, figures in models.items():
        cells = (f"{figures[key]:>11{form}}" for key, (_, form) in _COLUMNS.items())
        lines.append(f"{name:<18}{''.join(cells)}")
    ratios = dict.fromkeys(k for figures in models.values() for k in figures if k.endswith("ratio"))
    for key in ratios:
        each = (f"{name} {figures[key]:.2f}" for name, figures in models.items() if key in figures)
        lines.append(f"{key.replace('_', ' ')}: {', '.join(each)}")
    if figures := results.get("aurora_original"):
        lines.append(
            "Small Aurora on {grid[0]}x{grid[1]} cells: {step_seconds[ours]:.1f} s and "
            "{working_mb[ours]:.0f} MB of working memory; {time_ratio:.2f} and {memory_ratio:.2f} "
            "of microsoft-aurora's".format(**figures)
        )
    if figures := results.get("aurora_full_size"):
        lines.append(
            "Aurora on {grid[0]}x{grid[1]} cells: small, {small_step_seconds:.0f} s and "
            "{small_float32_mb:,.0f} MB of tensors; standard, {standard_bf16_counted_mb:,.0f} MB "
            "in bf16 (counted, not run)".format(**figures)
        )
    return "\n".join(lines)
