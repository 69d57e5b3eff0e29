"""ROOT's bytes: just enough of the format to add to a file without decoding what is in it.

uproot decodes everything that we read. It can write only a few of ROOT's types, so it cannot
rewrite a tree's header without changing the tree, and it adds no checksum to a ZSTD basket.
"""
