from sstudy.cli import main

main(prog_name="sstudy")
