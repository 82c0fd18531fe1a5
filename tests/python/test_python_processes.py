"""Threads, signals, pickles, forks and memory."""

import concurrent.futures
import copy
import os
import pickle
import shutil
import threading

import ferrule as ort
import numpy as np
import pytest
from tiny_models import AFFINE, COUNTER, FOR_EVER, model, python, save_with_external_data

SQUARE = model("g (float[n, n] x) => (float[n, n] y) { y = MatMul(x, x) }")


def total(session):
    return session.run(["total"], {"x": [[1, 1, 1]]})[0].item()


def test_threads_share_a_session():
    session = ort.InferenceSession(AFFINE)

    def work(rows):
        return all(
            session.run(["total"], {"x": [[rows] * 3] * rows})[0].tolist() == [6 * rows] * rows for _ in range(200)
        )

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(1, 9)))


def test_other_threads_run_during_a_run():
    options = ort.RunOptions()
    threading.Timer(0.05, setattr, (options, "terminate", True)).start()
    with pytest.raises(ort.errors.Fail, match="terminate"):
        ort.InferenceSession(COUNTER).run(None, FOR_EVER, options)


def test_ctrl_c_stops_a_run_and_a_harmless_signal_does_not():
    printed = python(
        code=f"""
        import os, signal, ferrule
        session = ferrule.InferenceSession({COUNTER})
        ticks = []

        def tick(*_):
            ticks.append(session.run(None, dict(turns=2))[0])
            if len(ticks) == 3:
                os.kill(os.getpid(), signal.SIGINT)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.signal(signal.SIGALRM, tick)
        signal.setitimer(signal.ITIMER_REAL, 0.1, 0.1)
        try:
            session.run(None, {FOR_EVER})
        except KeyboardInterrupt:
            signal.setitimer(signal.ITIMER_REAL, 0)
            print(len(ticks), session.run(None, dict(turns=5))[0])
        """
    )
    assert printed == "3 5.0"


def test_a_process_exits_while_daemon_threads_run():
    code = f"""
        import threading, time, ferrule
        session = ferrule.InferenceSession({COUNTER})

        def work(feed):
            while True:
                session.run(None, feed)

        for feed in dict(turns=10), dict(turns=1000), {FOR_EVER}:
            threading.Thread(target=work, args=[feed], daemon=True).start()
        time.sleep(0.1)
        print("done")
        """
    assert python(code=code) == "done"


def test_a_fork_works_whatever_other_threads_are_doing():
    printed = python(
        code=f"""
        import os, queue, signal, threading, numpy as np, ferrule
        session = ferrule.InferenceSession({SQUARE}, ferrule.SessionOptions(intra_op_num_threads=2))

        def is_right(size):
            answers = queue.Queue()
            session.run_async(None, dict(x=np.ones((size, size), "f4")), lambda y, *_: answers.put(y[0]), None)
            return (answers.get() == size).all()

        def work(feed):
            while True:
                session.run(None, feed)

        assert is_right(200)
        for size in 1, 200:
            threading.Thread(target=work, args=[dict(x=np.ones((size, size), "f4"))], daemon=True).start()
        statuses = set()
        for _ in range(30):
            if (child := os.fork()) == 0:
                signal.alarm(60)
                right = is_right(200)
                del session
                os._exit(0 if right else 1)
            statuses.add(os.waitpid(child, 0)[1])
        print(statuses)
        """
    )
    assert printed == "{0}"


def test_a_fork_works_while_another_thread_draws_random_numbers():
    noise = model("g (float[n] x) => (float[n] y) { y = RandomNormalLike(x) }")
    printed = python(
        code=f"""
        import os, signal, threading, time, numpy as np, ferrule
        session = ferrule.InferenceSession({noise})

        def work(feed):
            while True:
                session.run(None, feed)

        threading.Thread(target=work, args=[dict(x=np.zeros(1_000_000, "f4"))], daemon=True).start()
        statuses = set()
        for _ in range(10):
            time.sleep(0.01)
            if (child := os.fork()) == 0:
                signal.alarm(60)
                os._exit(0 if session.run(None, dict(x=[0.0]))[0].any() else 1)
            statuses.add(os.waitpid(child, 0)[1])
        print(statuses)
        """
    )
    assert printed == "{0}"


def test_the_default_thread_count_follows_the_cpus_allowed():
    printed = python(
        code=f"""
        import os
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        import numpy as np, ferrule
        for threads in 0, 3:
            before = len(os.listdir("/proc/self/task"))
            session = ferrule.InferenceSession({SQUARE}, ferrule.SessionOptions(intra_op_num_threads=threads))
            session.run(None, dict(x=np.ones((400, 400), "f4")))
            print(len(os.listdir("/proc/self/task")) - before)
        """
    )
    assert printed.split() == ["0", "2"]


def test_sessions_share_the_global_pool_unless_they_ask_for_threads():
    printed = python(
        code=f"""
        import os, numpy as np, ferrule
        ferrule.set_global_thread_pool_sizes(3, 1)
        sessions, before = [], len(os.listdir("/proc/self/task"))
        for threads, has_own in (0, True), (0, True), (8, False), (2, True):
            options = ferrule.SessionOptions(intra_op_num_threads=threads, use_per_session_threads=has_own)
            sessions.append(ferrule.InferenceSession({SQUARE}, options))
            sessions[-1].run(None, dict(x=np.ones((400, 400), "f4")))
            print(len(os.listdir("/proc/self/task")) - before)
        """
    )
    assert printed.split() == ["2", "2", "2", "3"]


@pytest.mark.parametrize("use", ["Gather(w, row)", "MatMul(ones, w)"])
def test_sessions_share_one_copy_of_an_initializer(use):
    printed = python(
        code=f"""
        import os, numpy as np, onnx, ferrule
        from tiny_models import parsed

        def resident():
            return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE")

        proto = parsed("g (int64 row, float[2048] ones) => (float[2048] y) {{ y = {use} }}")
        weight = proto.graph.initializer.add(name="w", data_type=1, dims=[2048, 2048], data_location=1)
        weight.external_data.add(key="location", value="never read")
        weights, sessions = np.ones((2048, 2048), np.float32), []
        before = resident()
        for _ in range(8):
            options = ferrule.SessionOptions()
            options.add_initializer("w", ferrule.OrtValue.ortvalue_from_numpy(weights))
            sessions.append(ferrule.InferenceSession(proto.SerializeToString(), options))
        copies = (resident() - before) / weights.nbytes
        weights[...] = 0
        feed = dict(row=7, ones=np.ones(2048, np.float32) / 2048)
        print(copies, *{{session.run(None, feed)[0].sum() for session in sessions}})
        """
    )
    copies, result = map(float, printed.split())
    assert copies < 2 and result == 2048


def test_memory_comes_back_after_one_large_run():
    def resident():
        with open("/proc/self/statm") as file:
            return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    session = ort.InferenceSession(
        model("""g (int64[2] shape) => (float y) <int64 axis = {0}> {
            ones = ConstantOfShape<value = float[1] {1}>(shape)
            sums = CumSum(ones, axis)
            y = ReduceMax<keepdims = 0>(sums) }""")
    )
    before = resident()
    assert session.run(None, {"shape": [4096, 8192]}) == [4096]  # two tensors of 128 MiB
    for _ in range(100):
        session.run(None, {"shape": [2, 2]})
    assert resident() - before < 40 << 20


class Labelled(ort.InferenceSession):
    def __init__(self, label):
        super().__init__(AFFINE)
        self.label = label


def test_a_pickle_keeps_options_and_attributes():
    options = ort.SessionOptions(intra_op_num_threads=3)
    options.add_initializer("scale", ort.OrtValue.ortvalue_from_numpy(np.full(3, 5, np.float32)))
    session = pickle.loads(pickle.dumps(ort.InferenceSession(AFFINE, options)))
    assert (total(session), session.get_session_options().intra_op_num_threads) == (15, 3)
    labelled = copy.deepcopy(Labelled("mine"))
    assert (total(labelled), labelled.label) == (6, "mine")
    error = pickle.loads(pickle.dumps(ort.errors.InvalidArgument("cause")))
    assert isinstance(error, ort.errors.InvalidArgument) and str(error) == "cause"


def test_a_pickle_does_not_need_the_models_file(tmp_path):
    path = tmp_path / "m.onnx"
    path.write_bytes(AFFINE)
    session = ort.InferenceSession(path)
    pickled = pickle.dumps(session)
    path.write_bytes(COUNTER)
    assert total(pickle.loads(pickled)) == 6
    with pytest.raises(pickle.PicklingError, match="has changed"):
        pickle.dumps(session)
    path.unlink()
    assert total(pickle.loads(pickle.dumps(pickle.loads(pickled)))) == 6


@pytest.mark.parametrize("source", ["path", "bytes", "links"])
def test_a_pickle_carries_external_data(source, tmp_path, monkeypatch):
    folder = tmp_path / "model"
    save_with_external_data(folder)
    options = ort.SessionOptions()
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", "model")
    (tmp_path / "m.onnx").symlink_to(folder / "m.onnx")
    (tmp_path / "weights").symlink_to(folder / "weights")
    monkeypatch.chdir(tmp_path)
    given = {"path": "model/m.onnx", "bytes": (folder / "m.onnx").read_bytes(), "links": "m.onnx"}[source]
    session = ort.InferenceSession(given, options)
    monkeypatch.chdir(tmp_path.parent)
    pickled = pickle.dumps(session)
    assert total(pickle.loads(pickled)) == 7

    (folder / "weights").write_bytes(bytes(16))
    assert total(pickle.loads(pickled)) == 7
    with pytest.raises(pickle.PicklingError, match="weights' has changed"):
        pickle.dumps(session)
    shutil.rmtree(folder)
    assert total(pickle.loads(pickle.dumps(pickle.loads(pickled)))) == 7
