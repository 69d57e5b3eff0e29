"""What holds for any stored file: safe replacement, identity, provenance and exposure."""
