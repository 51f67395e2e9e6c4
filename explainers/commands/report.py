"""`explain.py report`, which rebuilds a results folder's report."""

from explainers.commands.flags import Parser
from explainers.kinds import open_results
from explainers.runs.presenting import write_reports


def main(program: str, arguments: list[str]) -> None:
    parser = Parser(prog=program, description="Rebuild report.html and the TensorBoard events, also during a run.")
    parser.add_argument("results", type=str, help="A folder that --output named.")
    write_reports(open_results(parser.parse_args(arguments).results))
