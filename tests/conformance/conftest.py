import ferrule
import pytest


@pytest.fixture(params=["optimized", "unrewritten", "plain"])
def options(request):
    options = ferrule.SessionOptions()
    options.intra_op_num_threads = 2
    options.add_session_config_entry("ferrule.plain", str(int(request.param == "plain")))
    if request.param == "unrewritten":
        options.graph_optimization_level = ferrule.GraphOptimizationLevel.ORT_DISABLE_ALL
    return options
