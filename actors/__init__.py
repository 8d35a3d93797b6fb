"""The stages of the pipeline and their image maths. Nothing here knows of Ray or of files."""
