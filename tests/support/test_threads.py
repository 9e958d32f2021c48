import threading

from threadpoolctl import threadpool_info

from numformer.support.threads import in_threads


def test_callers_that_overlap_give_blas_its_threads_back():
    """The first to come is the first to leave, so the second finds BLAS limited already."""
    before, first_in, second_in, first_out = threadpool_info(), *(threading.Event() for _ in "abc")

    def first():
        in_threads(lambda i: i or (first_in.set(), second_in.wait(2)), range(2))
        first_out.set()

    thread = threading.Thread(target=first)
    thread.start()
    first_in.wait(2)
    in_threads(lambda i: i or (second_in.set(), first_out.wait(2)), range(2))
    thread.join()
    assert threadpool_info() == before
