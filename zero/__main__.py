from zero.cli import main

main(prog_name="zero")
