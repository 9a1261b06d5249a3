"""Self-contained HTML pages. Users' text is escaped wherever it appears."""

from pathlib import Path

from pathomics.core.files import write_text


def write_page(path: Path, template: str, **content: object) -> None:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("pathomics.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    write_text(path, environment.get_template(template).render(**content))
