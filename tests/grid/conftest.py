from support.jobs import folder, small_input  # noqa: F401
