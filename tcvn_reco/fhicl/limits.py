"""How large a document may grow. A few lines of FHiCL can otherwise fill any machine."""

MAX_DEPTH = 100  # of tables and sequences, and of included files
MAX_INDEX = 100_000  # of an override that lengthens a sequence
MAX_INCLUSIONS = 100_000
MAX_CHARACTERS = 64_000_000  # of the text with its includes, and of the result's names and atoms
MAX_VALUES = 2_000_000  # of the result
MAX_COPIES = 20_000_000  # values that splices and overrides go through, in all
MAX_DIGITS = 600  # of an int: Python can be set to refuse printing more than 640

TOO_DEEP = f"tables and sequences are nested beyond the limit of {MAX_DEPTH} levels"
TOO_MANY_VALUES = f"the document expands beyond the limit of {MAX_VALUES:,} values"
TOO_MUCH_TEXT = f"the document expands beyond the limit of {MAX_CHARACTERS:,} characters"
INDEX_TOO_LARGE = f"this index is beyond the limit of {MAX_INDEX:,}"
