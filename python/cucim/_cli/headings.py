"""Help in which a long list of options is grouped under headings."""

import click

_OWN = "Options"
_FLAGS = {
    "Patches": "size overlap pad min-tissue",
    "The model": "model weights trust-code mean std pool precision batch-size activation",
    "Pixel size": "mpp mpp-tolerance resample slide-mpp override-mpp",
    "What is read": "series kind use-channel plane skip-damaged",
    "Masks": "mask mask-class mask-origin keep-pen max-blur",
    "Where it runs": "device workers scheduler",
}


class Grouped(click.Command):
    def headings(self) -> dict[str, str]:
        return _FLAGS

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        headings = self.headings()
        heading_of = {f"--{it}": name for name, flags in headings.items() for it in flags.split()}
        rows: dict[str, list[tuple[str, str]]] = {name: [] for name in (_OWN, *headings)}
        for option in self.get_params(ctx):
            if isinstance(option, click.Option) and (row := option.get_help_record(ctx)):
                rows[heading_of.get(option.opts[-1], _OWN)].append(row)
        for heading in filter(rows.get, rows):
            with formatter.section(heading):
                formatter.write_dl(rows[heading])
