"""Starting networks from trained weights, and choosing which of them may change."""

from collections.abc import Sequence

from climate_vit.console import log
from climate_vit.model.step.stepper import Stepper
from climate_vit.model.weights.transfer import Account, carry_weights
from climate_vit.options.training_keys import Recipe
from climate_vit.training.optimisation.lora import add_lora


def initialise(stepper: Stepper, sources: Sequence[Stepper], recipe: Recipe) -> Account:
    skip: tuple[str, ...] = ()
    if recipe.tune != "decoder":
        skip += ("decoders.",)  # the tokens that they read are about to change
    source, card = sources[0].card, stepper.card
    if source.objective != card.objective and (source.starts_at_zero or card.starts_at_zero):
        skip += ("head.",)  # states, changes and corrections are not alike
    if card.architecture.network and (source.network_inputs, source.channels) != (
        card.network_inputs,
        card.channels,
    ):
        log.warning(
            f"The plug-in '{card.architecture.network}' takes its channels by position, and init= "
            "had others. Its first and last layers must learn them anew."
        )
    account = carry_weights(sources, stepper, skip)
    # What is added to a sum can begin without an effect on what was learnt.
    added: tuple[str, ...] = ()
    if card.architecture.embedding == "levels":
        added += ("embedding.kernels.",)
    if not source.architecture.noise:
        added += ("noise.", "noise_fields.mixes.")
    for name, parameter in stepper.network.named_parameters():
        if name in account.new and name.startswith(added):
            parameter.detach().zero_()
    if recipe.tune != "all":
        for name, parameter in stepper.network.named_parameters():
            parameter.requires_grad_(name not in account.kept)
    if recipe.tune == "lora":
        add_lora(stepper, recipe.lora_rank)
    stepper.train(recipe.tune != "decoder")
    return account
