import json
import pathlib

import matplotlib.pyplot as plt
import pytest

NOTEBOOKS = sorted((pathlib.Path(__file__).parents[1] / "colab").glob("*.ipynb"))

each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def code_cells(path):
    cells = json.loads(path.read_text(encoding="utf-8"))["cells"]
    return [cell for cell in cells if cell["cell_type"] == "code"]


@each_notebook
def test_notebook_stores_no_output(path):
    assert not any(cell["outputs"] or cell["execution_count"] for cell in code_cells(path))


@each_notebook
def test_notebook_runs_from_top_to_bottom_and_plots(path, tmp_path, monkeypatch):
    """Runs the cells in this process, which spares a kernel's start and its imports."""
    drawn = []

    def show():
        drawn.append(plt.gcf())
        drawn[-1].canvas.draw()
        plt.close()

    plt.switch_backend("agg")
    monkeypatch.setattr(plt, "show", show)
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for number, cell in enumerate(code_cells(path), start=1):
        source = "".join(cell["source"])
        assert "import experiments" not in source, "a wheel has no experiments"
        assert "from experiments" not in source, "a wheel has no experiments"
        exec(compile(source, f"{path.name}, code cell {number}", "exec"), names)
    assert drawn
    assert all(figure.axes for figure in drawn)
