import ferrule
import pytest


@pytest.fixture(params=["optimized", "plain"])
def options(request):
    options = ferrule.SessionOptions()
    options.intra_op_num_threads = 2
    if request.param == "plain":
        options.graph_optimization_level = ferrule.GraphOptimizationLevel.ORT_DISABLE_ALL
    return options
