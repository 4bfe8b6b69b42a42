"""Reads the page's text and its CSV, in either browser."""

import csv
import io

READ_CSV = """() => new Promise((resolve) => {
  const createUrl = URL.createObjectURL;
  URL.createObjectURL = (blob) => (blob.type === "text/csv" ? (resolve(blob.text()), "#") : createUrl(blob));
  HTMLAnchorElement.prototype.click = () => {};
  document.getElementById("history-export").click();
})"""


def list_texts(page, selector):
    """Return the text of each element at `selector`, with its white space collapsed."""
    script = "(selector) => [...document.querySelectorAll(selector)].map((element) => element.innerText)"
    return [" ".join(text.split()) for text in page.evaluate(script, selector)]


def read_csv_rows(page):
    """Return the rows that Export CSV would save."""
    return list(csv.DictReader(io.StringIO(page.evaluate(READ_CSV))))
