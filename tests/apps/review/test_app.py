import io

import pytest
from PIL import ExifTags, Image


@pytest.fixture
def client(write_table, open_review):
    text = "path,label,grade\n0.jpg,Rust,1\n1.jpg,scab,2\nmissing.jpg,scab,2\n"
    return open_review(write_table(text), severity_column="grade")


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "example.test:8001"},
        {"Host": "localhost.example.test"},
        {"Origin": "http://example.test"},
        {"Origin": "http://127.0.0.1:8002"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "document"},
    ],
    ids=str,
)
def test_request_from_another_origin_is_refused(client, headers):
    assert client.post_edit(0, ["scab"], headers=headers).status_code == 403
    assert client.get("/table.json", headers=headers).status_code == 403
    assert client.get(f"{client.prefix}/rows/0/full.jpg", headers=headers).status_code == 403
    assert not client.output_path.exists()


def test_page_opens_from_a_link_and_through_a_tunnel(client):
    response = client.get("/", headers={"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"})
    assert "frame-ancestors 'none'" in response.headers["Content-Security-Policy"]
    client.save_edit(0, ["scab"], headers={"Host": "localhost:9000", "Origin": "http://localhost:9000"})


def test_page_of_another_table_cannot_edit(client):
    client.prefix = "/tables/0123"
    assert client.post_edit(0, ["scab"]).status_code == 409


@pytest.mark.parametrize(
    "labels", [[], [" "], ["a", "b"], ["Rust + scab"], ["Rust;mite"], ["NA"], ["\ud800"]], ids=ascii
)
def test_invalid_labels_are_not_saved(client, labels):
    assert client.send_edits(client.create_edit(0, labels=labels, reviewed=True)) == ["invalid"]
    assert not client.output_path.exists()


@pytest.mark.parametrize("grade", ["banana", "NA", "mild", "0-5", "\ud800"], ids=ascii)
def test_invalid_grade_is_not_saved(client, grade):
    assert client.send_edits(client.create_edit(0, severity=grade)) == ["invalid"]
    assert not client.output_path.exists()


def test_invalid_edit_does_not_block_the_others(client, read_saved_cells):
    edits = [client.create_edit(index, severity=grade) for index, grade in enumerate(["banana", "3"])]
    assert client.send_edits(edits[1] | {"row_id": "unknown"}, *edits) == ["invalid", "invalid", "saved"]
    assert read_saved_cells("severity") == ["1", "3", "2"]


@pytest.mark.parametrize("route", ["edits", "names"])
def test_malformed_request_with_a_surrogate_is_a_client_error(client, route):
    assert client.post_json(route, {"edits": "\ud800", "kind": "\ud800", "\udc00": 1}).status_code == 422


@pytest.mark.parametrize(
    ("kind", "name", "expected"),
    [
        ("class", " rust ", "Rust"),
        ("class", "Cercospora", "Cercospora"),
        ("class", "N/A", "denotes a missing value"),
        ("class", "a\nb", "no control character"),
        ("class", "a\ud800", "no control character"),
        ("class", "rust + scab", "separates the labels"),
        ("class", "rust scab", "as several labels"),
        ("class", "leaf rust", "leaf rust"),
        ("grade", "2.0", "2"),
        ("grade", "purple", "cannot be ordered"),
    ],
    ids=ascii,
)
def test_new_name_is_normalized_or_rejected(client, kind, name, expected):
    result = client.post_json("names", {"kind": kind, "name": name}).json()
    assert result["name"] == expected if "name" in result else expected in result["detail"]


def test_thumbnail_is_upright_and_downscaled(client, tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.new("RGB", (2048, 1024), "red").save(tmp_path / "0.jpg", exif=exif)
    thumbnail = Image.open(io.BytesIO(client.get(f"{client.prefix}/rows/0/thumbnail.jpg").content))
    assert thumbnail.size == (256, 512)
    assert thumbnail.getpixel((0, 0))[0] > 250


def test_missing_image_reports_its_cause(client):
    assert "No such file" in client.get(f"{client.prefix}/rows/2/thumbnail.jpg").json()["detail"]
    assert client.get(f"{client.prefix}/rows/3/thumbnail.jpg").status_code == 404
