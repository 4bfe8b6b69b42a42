from plantkeras.cli import run_program

run_program()
