"""The command `nearshot themes`, which proposes a codebook for unlabelled text."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from nearshot.cli.messages import release_routine_notices, remark, silence_if
from nearshot.cli.options import OUTPUT_FLAG
from nearshot.wording import format_count
from nearshot.workflows.options import DataOptions


def themes(
    data: Path,
    /,
    *,
    output: Annotated[Path | None, OUTPUT_FLAG] = None,
    number: Annotated[int | None, Parameter(name=["--number", "-k"])] = None,
    classes: str | None = None,
    use: tuple[str, ...] = (),
    ignore: tuple[str, ...] = (),
    column: tuple[str, ...] = (),
    sheet: str | None = None,
    raw: bool = False,
    encoder: tuple[str, ...] = ("auto",),
    seed: int = 0,
    device: str = "cpu",
    no_cache: bool = False,
    quiet: bool = False,
) -> None:
    """Propose a codebook: the themes of some texts, each with a name and a description.

    Parameters
    ----------
    data
        A table with a column of text, or a folder of text files. It needs no labels.
    output
        The codebook to write, which --classes reads. The default is standard output.
    number
        How many themes to propose. The default is as many as suit the texts.
    classes
        A codebook that you have already. Only the themes that it misses are then proposed.
    use
        The column of text to read, if there are several. Repeat the flag to read them as one.
    ignore
        A column not to read. Repeat the flag for more.
    column
        NAME=text reads a column as text, though it looks like something else.
    sheet
        The sheet of a workbook to read. The default is the first visible one with data.
    raw
        Neither add nor remove the ' that stops a CSV cell from running as a formula.
    encoder
        auto, fast, or the name or folder of a model. Repeat the flag for more.
    seed
        Varies which texts are grouped, if there are very many.
    device
        The PyTorch device to encode on, such as cuda.
    no_cache
        Neither read nor write embeddings on disk.
    quiet
        Hide notes, warnings and progress bars.
    """
    from nearshot.cli.terminal import print_codebook
    from nearshot.files.atomic import check_output_path
    from nearshot.files.catalogue import STANDARD_STREAM, check_output_format, write_table
    from nearshot.workflows.themes import propose_codebook

    options = DataOptions(
        classes=classes,
        use=use,
        ignore=ignore,
        column=column,
        sheet=sheet,
        raw=raw,
        encoder=encoder,
        seed=seed,
        device=device,
        no_cache=no_cache,
        quiet=quiet,
    )
    if output == STANDARD_STREAM:
        output = None
    if output:
        check_output_format(output)
        check_output_path(output, [data, *options.input_files])
    with silence_if(quiet):
        codebook, origin = propose_codebook(data, options, number)
        if output:
            write_table([codebook], output, raw=raw, origin=origin)
            remark(f"Proposed {format_count(len(codebook), 'theme')} in {output}.")
        else:
            release_routine_notices()
            print_codebook(codebook, origin, raw=raw)
