"""The former home of `attention_maps`."""

from climate_vit.report.charts.attention_maps import save_attention_pictures, save_gate_picture

__all__ = ["save_attention_pictures", "save_gate_picture"]
