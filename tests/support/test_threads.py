import threading

from threadpoolctl import ThreadpoolController, threadpool_info

from numformer.support import threads
from numformer.support.threads import in_threads


def test_callers_that_overlap_give_blas_its_threads_back():
    """The first to come is the first to leave, so the second finds BLAS limited already."""
    before = threadpool_info()
    first_in, second_in, first_out, second_out = (threading.Event() for _ in range(4))

    def first():
        in_threads(lambda i: i or (first_in.set(), second_in.wait(2)), range(2))
        first_out.set()
        second_out.wait(2)  # while it lives, threadpoolctl lets no other thread undo its limit

    thread = threading.Thread(target=first)
    thread.start()
    first_in.wait(2)
    in_threads(lambda i: i or (second_in.set(), first_out.wait(2)), range(2))
    second_out.set()
    thread.join()
    assert threadpool_info() == before


def test_threads_can_be_chosen_where_blas_is_out_of_sight(monkeypatch):
    """On Apple's Accelerate, threadpoolctl finds no library."""
    monkeypatch.setattr(threads, "_blas", lambda: ThreadpoolController().select(prefix="none"))
    monkeypatch.setattr(threads, "_blas_threads", threads._blas_threads.__wrapped__)
    together = threading.Barrier(3, timeout=60)
    assert threads.core_count() == 1
    with threads.using_threads(3):
        assert sorted(in_threads(lambda _: together.wait(), range(3))) == [0, 1, 2]
    assert threads.core_count() == 1
