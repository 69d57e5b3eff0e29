"""Sources, producers, filters, analyzers and outputs, one a file."""

BUILT_IN = {
    "PixelMapper": "pixel_mapper",
    "Preselection": "preselection",
    "RootInput": "root_input",
    "RootOutput": "root_output",
    "ScoreCut": "score_cut",
    "ScoreHistograms": "score_histograms",
    "TransformerCVN": "transformer_cvn",
}
"""Each `module_type`, and the file that is imported when a job uses it."""
