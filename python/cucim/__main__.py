from cucim.clara.cli import main

main(prog_name="cucim")
