"""Each option of a command, declared once as a typed field with its help.

The flags, the Python keywords, the names in messages and the manual's reference all come from
these declarations. Nothing here imports a slow library, so that `--help` answers at once.
"""

# Importing a declaration registers its flags with `FLAG`.
from climate_vit.options import evaluate, predict, products, rollout, tools, train  # noqa: F401
from climate_vit.options.declaration import FLAG, Options, add_flags, option, read_flags
from climate_vit.options.keywords import takes_options

__all__ = ["FLAG", "Options", "add_flags", "option", "read_flags", "takes_options"]
