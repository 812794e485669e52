import io

from measure.text import unescape_cell, write_csv
from measure.units import format_duration, format_energy


def test_text_stays_text_in_a_spreadsheet():
    write_csv(file := io.StringIO(), ["@name", "loss", "flag", "gap"], [["=1+1", -1.5, True, None]])
    assert file.getvalue() == "'@name,loss,flag,gap\n'=1+1,-1.5,true,\n"
    assert [unescape_cell(cell) for cell in ("'=1+1", "'tis")] == ["=1+1", "'tis"]


def test_amounts_are_written_in_fitting_units():
    assert [format_duration(s) for s in (14, 2160, 381 * 8760 * 3600)] == [
        "14 s",
        "36 min",
        "381 years",
    ]
    assert [format_energy(mwh) for mwh in (1.72e-5, 0.002, 602.78)] == [
        "17.2 Wh",
        "2 kWh",
        "603 MWh",
    ]
