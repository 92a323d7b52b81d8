"""Images from `read_file` and from attachments, in each wire format."""

import base64
import io
import json
import random

import pytest
from PIL import Image
from support.fake_model_server import FakeError, FakeReply, FakeToolCall
from support.model_requests import ANTHROPIC_MODEL
from support.model_responses import make_tool_call

from scholiast import Expert
from scholiast.core.errors import ScholiastError
from scholiast.models.images import encode_image

pytestmark = pytest.mark.filterwarnings("ignore:Model .* is deprecated")

EXIF_ORIENTATION = 0x0112
EXIF_ARTIST = 0x013B


def save_image(image, image_format="PNG", **options):
    output = io.BytesIO()
    image.save(output, image_format, **options)
    return output.getvalue()


def decode_image(data):
    return Image.open(io.BytesIO(base64.b64decode(data)))


def list_image_urls(body):
    parts = [
        part for message in body["messages"] if isinstance(message["content"], list) for part in message["content"]
    ]
    return [part["image_url"]["url"] for part in parts if part["type"] == "image_url"]


@pytest.fixture(autouse=True)
def image_files(write_files):
    write_files({f"{color}.png": save_image(Image.new("RGB", (40, 30), color)) for color in ("red", "blue")})


def test_chat_completions_gets_tool_images_in_one_user_message_after_all_results(model, expert):
    calls = [FakeToolCall("read_file", {"path": path}) for path in ("red.png", "blue.png")]
    model.queue_responses(FakeReply(calls=calls), "Red and blue.")
    expert.run("Look.")
    messages = model.requests[-1]["messages"]
    assert [message["role"] for message in messages[2:]] == ["assistant", "tool", "tool", "user"]
    assert messages[3]["content"].endswith("[Image: red.png, 40x30]")
    images = [decode_image(url.removeprefix("data:image/png;base64,")) for url in list_image_urls(model.requests[-1])]
    assert [image.getpixel((0, 0)) for image in images] == [(255, 0, 0), (0, 0, 255)]


def test_mistral_gets_an_assistant_message_between_a_tool_result_and_its_image(model, monkeypatch):
    monkeypatch.setenv("SCHOLIAST_MODEL", "compatible:pixtral-large")
    model.queue_responses(make_tool_call("read_file", path="red.png"), "Red.")
    with Expert.open() as expert:
        expert.run("Look.")
    assert [message["role"] for message in model.requests[-1]["messages"][-3:]] == ["tool", "assistant", "user"]


def test_anthropic_gets_image_blocks_in_the_prompt_and_the_tool_result(model, monkeypatch):
    monkeypatch.setenv("SCHOLIAST_MODEL", ANTHROPIC_MODEL)
    monkeypatch.setenv("SCHOLIAST_BASE_URL", model.url.removesuffix("/v1"))
    monkeypatch.setenv("SCHOLIAST_API_KEY", "test-key")
    model.queue_responses(make_tool_call("read_file", path="blue.png"), "Different.")
    with Expert.open() as expert:
        expert.run("Compare.", images=["red.png"])
    prompt, _, results = model.requests[-1]["messages"]
    sources = [prompt["content"][-1]["source"], results["content"][0]["content"][-1]["source"]]
    assert [decode_image(source["data"]).getpixel((0, 0)) for source in sources] == [(255, 0, 0), (0, 0, 255)]


def test_an_attached_image_survives_resuming_and_stays_out_of_output_and_search(model, expert, run_cli):
    model.default = "Red."
    conversation_id = run_cli("run", "--image", "red.png", "Which color?", "--json").json["conversation"]
    with expert.converse(resume=conversation_id) as conversation:
        conversation.run("Are you sure?")
    [url] = list_image_urls(model.requests[0])
    assert list_image_urls(model.requests[1]) == [url]
    assert expert.conversations.show(conversation_id).turns[0].text == "Which color?\n[Image: red.png, 40x30]"
    assert url.partition(",")[2] not in json.dumps(list(expert.conversations.export()))


@pytest.mark.parametrize(
    ("error", "expected_request_count"),
    [
        (FakeError(500, "image input is not supported - hint: you may need to provide the mmproj"), 3),
        (FakeError(404, "No endpoints found that support image input"), 3),
        (FakeError(400, "messages[1].content must be a string"), 4),
    ],
)
def test_a_model_without_vision_and_the_user_are_both_told(model, expert, error, expected_request_count):
    model.default = lambda body: error if list_image_urls(body) else "I cannot see it."
    with expert.converse() as conversation:
        first_result = conversation.run("Look.", images=[conversation.load_image("red.png")])
        second_result = conversation.run("Thanks.")
    [notice] = first_result.notices
    assert notice.startswith("The model did not receive red.png")
    assert (second_result.status, second_result.notices) == ("done", ())
    assert "You cannot see red.png" in model.requests[-1]["messages"][1]["content"]
    assert len(model.requests) == expected_request_count


def test_no_image_is_sent_if_vision_is_false(model):
    model.default = "I cannot see it."
    with Expert.open(settings={"model.vision": False}) as expert:
        assert "cannot see images" in expert.run("Look.", images=["red.png"]).notices[0]
    assert [list_image_urls(body) for body in model.requests] == [[]]


def test_a_request_keeps_only_the_latest_images(model, expert):
    model.default = "Red."
    result = expert.run("Look.", images=["blue.png", *["red.png"] * 20])
    assert len(list_image_urls(model.requests[0])) == 20
    assert "did not receive blue.png" in result.notices[0]


def test_images_fill_the_context_window_and_compaction_drops_them(model):
    image = encode_image(save_image(Image.new("RGB", (1500, 1500))), "large.png")
    model.default = FakeReply("Black.", prompt_tokens=100)
    with Expert.open(settings={"model.context_tokens": 9000}) as expert, expert.converse() as conversation:
        conversation.run("First.", images=[image])
        conversation.run("Second.", images=[image])
    assert [len(list_image_urls(body)) for body in model.requests] == [1, 0, 1]
    assert "[Image: large.png, 1500x1500]" in model.requests[1]["messages"][-1]["content"]


def test_an_untrusted_image_taints_the_conversation(model, expert, directory):
    expert.services.tainted_files.mark_paths([directory / "red.png"])
    model.queue_responses("Red.", make_tool_call("read_file", path="red.png"), "Red.")
    assert expert.run("Look.", images=["red.png"]).tainted_by
    assert expert.run("Read it.").tainted_by


def test_a_large_photo_is_rotated_downscaled_and_loses_its_metadata():
    photo = Image.frombytes("RGB", (1700, 1000), random.Random(0).randbytes(1700 * 1000 * 3))
    exif = Image.Exif()
    exif.update({EXIF_ORIENTATION: 6, EXIF_ARTIST: "Maren"})
    image = encode_image(save_image(photo, "JPEG", exif=exif), "photo.jpg")
    assert (image.media_type, image.width, image.height) == ("image/jpeg", 922, 1568)
    assert len(image.data) < 1_000_000
    assert not decode_image(image.data).getexif()


def test_a_transparent_background_becomes_white():
    image = encode_image(save_image(Image.new("RGBA", (4, 4))), "logo.png")
    assert decode_image(image.data).getpixel((0, 0)) == (255, 255, 255)


@pytest.mark.parametrize("content", [b"", b"text", save_image(Image.linear_gradient("L"))[:200]])
def test_a_corrupt_image_is_an_error_and_nothing_is_sent(model, expert, write_files, content):
    write_files({"corrupt.png": content})
    with pytest.raises(ScholiastError, match=r"corrupt\.png cannot be read as an image"):
        expert.run("Look.", images=["corrupt.png"])
    assert model.requests == []
