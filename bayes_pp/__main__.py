from bayes_pp.cli import run

run()
