"""What must not change a result, and input that must not bring the interpreter down."""

import contextlib
import io
import subprocess
import sys
import textwrap
import zipfile

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from simulate import mixed_codes, tumours

import tallymix as tm
from tallymix import _core

seeded = settings(derandomize=True, deadline=None, max_examples=25, database=None)
seeds = st.integers(0, 2**32)


def mixed_study(seed):
    random = np.random.default_rng(seed)
    levels = random.integers(3, 10, random.integers(1, 40))
    X = mixed_codes(random, random.integers(20, 90), levels, missing=random.choice([0, 0.3]))
    return random, X, np.arange(len(X)) % random.integers(2, 11)


@seeded
@given(seeds)
def test_batches_add_up_in_any_order(seed):
    random, X, labels = mixed_study(seed)
    X, weights = tm.FeatureMatrix(X), random.random(len(X))
    batches = np.array_split(random.permutation(len(X)), random.integers(2, 6))
    total = sum(tm.count(X[rows], labels[rows], weights=weights[rows]) for rows in batches)
    np.testing.assert_allclose(total.values, tm.count(X, labels, weights=weights).values)


@seeded
@given(seeds)
def test_order_and_coding_change_no_posterior(seed):
    random, X, labels = mixed_study(seed)
    rows, columns = random.permutation(len(X)), random.permutation(X.shape[1])
    other = (100 - 3 * X)[:, columns]
    expected = tm.count(X, labels).smooth().posterior(X)
    found = tm.count(other[rows], labels[rows]).smooth().posterior(other)
    np.testing.assert_allclose(found, expected, atol=1e-8)


def answers(X, labels, threads=None):
    classifier = tm.ProfileClassifier(n_threads=threads).fit(X, labels)
    mixture = tm.LatentClassModel(3, n_init=2, random_state=0, n_threads=threads).fit(X)
    return np.hstack([classifier.predict_proba(X), mixture.predict_proba(X)])


@pytest.fixture(scope="module", params=[(300, 5000, 0.1), (5000, 300, 0.1), (2000, 1500, 0.005)])
def cohort(request):
    """Short and wide, long, and sparse."""
    X, labels, _ = tumours(np.random.default_rng(0), *request.param[:2], 3, rate=request.param[2])
    X = tm.FeatureMatrix(X)
    return X, labels, answers(X, labels, threads=1)


def test_the_thread_count_changes_nothing(cohort):
    np.testing.assert_array_equal(answers(*cohort[:2], threads=3), cohort[2])


def test_the_instruction_set_changes_only_rounding(cohort):
    best, levels = _core.instruction_sets()
    try:
        for level in levels:
            _core.use_instruction_set(level)
            np.testing.assert_allclose(answers(*cohort[:2]), cohort[2], atol=1e-5, err_msg=level)
    finally:
        _core.use_instruction_set(best)


@settings(seeded, max_examples=150)
@given(seeds, st.sampled_from([sp.csr_array, sp.csc_array]), st.sampled_from([1, 3]))
def test_sparse_matrices_with_bad_indices_are_read_or_refused(seed, layout, highest):
    random = np.random.default_rng(seed)
    sound = layout(random.integers(1, highest + 1, (40, 70)) * (random.random((40, 70)) < 0.02))
    matrix, part = sound.copy(), random.choice(["indptr", "indices", "data"])
    values = getattr(matrix, part)
    if random.random() < 0.3:
        setattr(matrix, part, values[: random.integers(len(values))])
    else:
        values[random.integers(len(values))] = random.choice([-1, 0, 40, 70, 2**31 - 1])
    try:
        X = tm.FeatureMatrix(matrix)
    except ValueError:
        return
    assert tm.count(X).values.sum() == 40 * 70


@settings(seeded, max_examples=100)
@given(seeds, st.sampled_from(["u1", "i2", "f4", "f8"]))
def test_arrays_with_any_strides_read_as_their_copies(seed, dtype):
    random, size = np.random.default_rng(seed), np.dtype(dtype).itemsize
    # An odd offset leaves the cells unaligned.
    shift, shape = random.integers(2), random.integers(1, 70, 2)
    cells = np.frombuffer(
        bytes(shift) + random.integers(3, size=9999).astype(dtype).tobytes(), dtype, offset=shift
    )
    view = np.lib.stride_tricks.as_strided(cells[5000:], shape, random.integers(-30, 30, 2) * size)
    np.testing.assert_array_equal(tm.FeatureMatrix(view).to_frame().to_numpy(float), view)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    X, labels, _ = tumours(np.random.default_rng(1), 100, 60, 2, rate=0.2, spread=1)
    path = tmp_path_factory.mktemp("saved") / "model"
    tm.ProfileClassifier().fit(X, labels).save(path)
    with zipfile.ZipFile(path) as archive:
        return X, path, {name: archive.read(name) for name in archive.namelist()}


@settings(seeded, max_examples=200)
@given(seeds)
def test_a_model_with_a_bad_array_is_refused_or_gives_probabilities(saved, seed):
    (X, path, members), random = saved, np.random.default_rng(seed)
    name = random.choice([name for name in members if name.endswith(".npy")])
    array = np.load(io.BytesIO(members[name]))
    if random.random() < 0.5:
        array = [array[:-1], array[..., :-1], array[None], array.T, array[:0]][random.integers(5)]
    else:
        values = [-1, 1e9, np.nan, np.inf] if array.dtype == float else [-1, 0, 1, 10**9]
        array.flat[random.integers(array.size)] = np.array(random.choice(values)).astype(
            array.dtype
        )
    np.save(changed := io.BytesIO(), array)
    with zipfile.ZipFile(path, "w") as archive:
        for member, content in (members | {name: changed.getvalue()}).items():
            archive.writestr(member, content)
    with contextlib.suppress(ValueError):
        np.testing.assert_allclose(tm.load(path).predict_proba(X).sum(axis=1), 1)


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is Linux's")
def test_limits_are_refused_and_large_requests_fail_cleanly_under_a_cap_on_memory():
    code = """
        import resource, numpy as np, pytest, scipy.sparse as sp, tallymix as tm
        def ones(*shape):
            return np.broadcast_to(np.uint8(1), shape)
        wide = tm.FeatureMatrix(sp.eye_array(5000, 200_000))
        tall = tm.FeatureMatrix(ones(1_000_000, 2))
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (1 << 30),) * 2)
        for past_a_limit in (
            lambda: tm.FeatureMatrix(ones(2**31, 1)),
            lambda: tm.FeatureMatrix(ones(1, 2**24)),
            lambda: tm.FeatureMatrix([[0]], levels=range(256)),
            lambda: tm.LatentClassModel(4097).fit(tall),
            lambda: tm.count(tall, np.arange(1_000_000)),
        ):
            with pytest.raises(ValueError, match=r"limit|1 to"):
                past_a_limit()
        for too_large in (
            lambda: tm.FeatureMatrix(ones(2**30, 1000)),
            lambda: tm.FeatureMatrix(sp.coo_array((2**30, 1000))),
            lambda: tm.count(wide, np.arange(5000) % 4000),
            lambda: tm.Profiles.bernoulli(np.full((4000, 2), 0.5)).posterior(tall),
            lambda: tm.Profiles.bernoulli([[0.5] * 10_000]).sample(10_000_000),
            lambda: tm.LatentClassModel(200, n_init=1, n_threads=2).fit(wide),
            lambda: tm.ProfileClassifier().fit(wide, np.arange(5000) % 120),
        ):
            with pytest.raises(MemoryError):
                too_large()
    """
    done = subprocess.run([sys.executable, "-c", textwrap.dedent(code)], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
