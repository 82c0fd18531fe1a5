from scripts.check_layers import violations


def test_only_includes_that_point_up_or_sideways_are_reported(tmp_path):
    includes = {
        "src/base/a.h": ["ferrule/tensor.h", "graph/a.h"],
        "src/graph/a.h": ["base/a.h", "graph/b.h", "../cli/a.h"],
        "src/ops/math/a.cpp": ["base/a.h", "kernels/a.h"],
        "src/kernels/a.h": ["hwy/highway.h", "graph/a.h"],
        "src/cli/a.h": ["cli/b.h", "base/a.h"],
        "java/src/a.cpp": ["ort/run.h", "base/a.h"],
        "python/src/a.cpp": ["ort/run.h", "graph/a.h"],
        "src/ort/a.h": ["ferrule/session.h", "graph/a.h", "cli/a.h"],
        "examples/a.cpp": ["ferrule/ferrule.h", "base/a.h"],
    }
    for name, headers in includes.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text("".join(f'#include "{header}"\n' for header in headers))
    expected = [f"{name}:{len(headers)}" for name, headers in includes.items()]
    assert sorted(line.split(": ")[0] for line in violations(tmp_path)) == sorted(expected)
