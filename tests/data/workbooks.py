"""The least .xlsx file that holds given cells, each stored with its own type."""

import io
import zipfile
from datetime import datetime, timedelta
from xml.sax.saxutils import escape

import pandas as pd

OFFICE = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"


def rows_of(frame):
    return [list(frame), *frame.astype(object).to_numpy().tolist()]


def _cell(value):
    if pd.isna(value):
        return "<c/>"
    if isinstance(value, str):
        return f'<c t="inlineStr"><is><t xml:space="preserve">{escape(value)}</t></is></c>'
    if isinstance(value, datetime):
        return f'<c s="1"><v>{(value - datetime(1899, 12, 30)) / timedelta(days=1)}</v></c>'
    return f'<c t="b"><v>{value:d}</v></c>' if isinstance(value, bool) else f"<c><v>{value}</v></c>"


def _links(*targets):
    links = (f'<Relationship Id="r{n}" Type="{OFFICE}/{kind}" Target="{to}"/>' for n, (kind, to) in enumerate(targets))
    return f"<Relationships>{''.join(links)}</Relationships>"


def workbook(**sheets):
    """Each sheet is a list of rows."""
    titles = "".join(f'<sheet name="{title}" sheetId="{n + 1}" r:id="r{n}"/>' for n, title in enumerate(sheets))
    parts = {
        "_rels/.rels": _links(("officeDocument", "xl/workbook.xml")),
        "xl/workbook.xml": f'<workbook xmlns:r="{OFFICE}"><sheets>{titles}</sheets></workbook>',
        "xl/_rels/workbook.xml.rels": _links(*(("worksheet", f"worksheets/{title}.xml") for title in sheets)),
        "xl/styles.xml": '<styleSheet><cellXfs><xf numFmtId="0"/><xf numFmtId="14"/></cellXfs></styleSheet>',
    }
    for title, rows in sheets.items():
        lines = "".join(f'<row r="{n}">{"".join(map(_cell, row))}</row>' for n, row in enumerate(rows, 1))
        parts[f"xl/worksheets/{title}.xml"] = f"<worksheet><sheetData>{lines}</sheetData></worksheet>"
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, text in parts.items():
            archive.writestr(name, text)
    return content.getvalue()
