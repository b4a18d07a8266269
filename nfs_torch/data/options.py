"""What a user can say about a file that the file does not say itself."""

from dataclasses import dataclass


@dataclass
class ReadOptions:
    """How to read a record. Every option is needed only where a message asks for it.

    Attributes:
        time: The time column; several joined by commas (``"year,month,day"``), or ``"none"``.
        date_format: The ``strftime`` format of the times, such as ``"%d/%m/%Y"``.
        separator: The character between cells, or ``"tab"`` or ``"space"``.
        decimal: The decimal mark, ``"."`` or ``","``.
        encoding: The encoding of a text file.
        header: The line that names the columns, counted from 1; 0 if there is none.
        sheet: The name of a workbook's sheet, or its number counted from 1.
        missing: The numbers that stand for a gap, in place of -999, -9999 and their like.
        step: The time step as a pandas frequency, such as ``"15min"``, ``"D"`` or ``"MS"``.
        resample: A longer step to aggregate the record to.
        aggregate: ``sum``, ``mean``, ``min``, ``max`` or ``last`` by column, for ``resample``.
        irregular: Take the samples in their order, whatever the time between them.
        duplicates: Keep the ``first``, ``last`` or ``mean`` of rows that disagree about one time.
        series: The column that tells the series of a long table apart.
        gauges: The series to read from a long table or a CAMELS-US or Caravan folder.
        forcing: The weather product to read from a CAMELS-US folder.
    """

    time: str | None = None
    date_format: str | None = None
    separator: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    header: int | None = None
    sheet: str | None = None
    missing: list[float] | None = None
    step: str | None = None
    resample: str | None = None
    aggregate: dict[str, str] | None = None
    irregular: bool = False
    duplicates: str | None = None
    series: str | None = None
    gauges: list[str] | None = None
    forcing: str = "daymet"
