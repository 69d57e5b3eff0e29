"""Evaluation, event displays and interpretation. They need the extra `train`.

Import the module for the study you want: `evaluation`, `display`, `attention`, `saliency`,
`leave_one_out` or `explanation`. Only the last four use torch. `style` is the plotting kit, and
`report` writes pages.
"""

from tcvn_reco.errors import require_extra

require_extra("train", "hist", "jinja2", "matplotlib", "mplhep", "scipy")
