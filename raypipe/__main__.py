from raypipe.cli import main

main(prog_name="raypipe")
