"""An art-like framework whose modules work on chunks of records, as columns."""
