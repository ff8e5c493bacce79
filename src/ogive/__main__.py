from ogive.cli.process import run

run()
