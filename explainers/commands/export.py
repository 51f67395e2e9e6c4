"""`explain.py export`, which writes a results folder as a table."""

from pathlib import Path

from datamodules.messages import listed, log, require
from explainers.commands.flags import Parser
from explainers.kinds import open_results
from explainers.reports.exports import WRITERS, counterfactual_table, refuse_replacing, training_table, write_table
from explainers.runs.evaluating import judged_run
from explainers.runs.folder import refuse_overwriting


def main(program: str, arguments: list[str]) -> None:
    parser = Parser(prog=program, description="Write a table with a row for each counterfactual.")
    parser.add_argument("results", type=str, help="A folder that --output named.")
    parser.add_argument("--to", type=str, required=True, help=f"The table's file: {listed(WRITERS)}. Or a folder.")
    parser.add_argument("--failures", action="store_true", help="Add a row for each input without a counterfactual.")
    about = "Write rows to train on: an audit's variants with their input's label, others with the judge's. "
    about += "An image audit's are written as a folder for each class."
    parser.add_argument("--for_training", action="store_true", help=about)
    flags = parser.parse_args(arguments)
    path = Path(flags.to).expanduser()
    require(not (flags.failures and flags.for_training), "Give --failures or --for_training, not both.")
    results = open_results(flags.results)
    require(next(results.explanations(), None), f"{results.folder.path} has no records yet. Run the explanation first.")
    refuse_overwriting([path], results.files_read(), "--to")
    run = judged_run(results)
    if flags.for_training and run.view.export_for_training(run, path):
        return
    require(path.suffix.lower() in WRITERS, f"--to {path} must end in one of: {listed(WRITERS)}.")
    columns, rows = training_table(run) if flags.for_training else counterfactual_table(run, flags.failures)
    refuse_replacing(path, columns)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_table(path, columns, rows)
    log.info("The table is %s.", path)
