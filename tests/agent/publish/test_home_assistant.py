import json
import re

from hypothesis import example, given
from hypothesis import strategies as st

from oddwatch.publish.home_assistant import discovery, identifier

names = st.text(min_size=1)


@given(names, names)
@example("a/b", "a_b")
@example("a b", "a+b")
@example("冷蔵庫", "冷凍庫")
@example("a/b", identifier("a/b"))
@example("x" * 80 + "1", "x" * 80 + "2")
def test_different_names_get_different_ids_that_home_assistant_allows(one, other):
    assert re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", identifier(one))
    assert (identifier(one) == identifier(other)) == (one == other)


def test_a_sensors_name_reaches_no_template_and_comes_back_whole_from_a_button():
    name = '{{ 1 + 1 }} "#+/'
    components = discovery("pi", name)["components"].values()
    templates = [text for entity in components for key, text in entity.items() if key.endswith("template")]
    assert templates
    assert not any("1 + 1" in text for text in templates)
    assert {json.loads(entity["payload_press"])["sensor"] for entity in components if "payload_press" in entity} == {
        name
    }


def test_entities_of_different_nodes_and_sensors_never_share_an_id():
    devices = [discovery("a-b", "c"), discovery("a", "b-c"), discovery("a", "c")]
    ids = [entity["unique_id"] for device in devices for entity in device["components"].values()]
    assert len(set(ids)) == len(ids) == 21
