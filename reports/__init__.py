"""Turns a study's data frames into a report. Nothing here is public: use `explore`.

    data.StudyData → findings.Findings → sections/ → blocks → page.write_page
                            └──────────→ answer, report.report_json

`Findings` holds the numbers, which `pooling`, `effects`, `ratings` and `learning` work out with the
statistics in `measure`. `comparison` is another list of sections, for several studies.
"""

__all__: list[str] = []
