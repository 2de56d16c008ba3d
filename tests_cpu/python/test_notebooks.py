"""A notebook shows a graph as SVG and a profile as HTML, in which a file's names stay text."""

from xml.etree import ElementTree

import numpy as np

import ndgraph

HOSTILE = '<script>alert("x")</script>&\x01'


def texts(markup, tag):
    return ["".join(each.itertext()) for each in ElementTree.fromstring(markup).iter() if each.tag.endswith(tag)]


def chain(length):
    builder = ndgraph.Builder()
    x = y = builder.placeholder(HOSTILE, [None, 2])
    for _ in range(length):
        y = ndgraph.ops.tanh(y @ builder.constant(np.eye(2, dtype="f")).T) + x
    return builder.build(y.named(f"{HOSTILE}y"))


def test_a_graph_is_a_picture():
    picture = chain(1)._repr_svg_()
    assert texts(picture, "text")[::2] == [HOSTILE[:-1] + " ", "matmul", "tanh", "add", HOSTILE[:-1] + " y"]
    assert len(texts(picture, "path")) == 5
    assert texts(picture, "script") == []


def test_a_large_graph_is_cut_short():
    assert texts(chain(200)._repr_svg_(), "text")[-2:] == ["and so on", "202 more"]


def test_a_profile_is_a_table_of_the_slowest_steps():
    steps = chain(3).profile({HOSTILE: np.ones((4, 2), "f")})
    table = steps._repr_html_()
    assert texts(table, "td")[::6] == [f"{1000 * each:.4f}" for each in sorted(step.seconds for step in steps)[::-1]]
    assert texts(table, "script") == []
