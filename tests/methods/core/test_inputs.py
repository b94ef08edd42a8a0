import numpy as np
import pandas as pd
import pytest

from sstudy_methods.inputs import (
    Encoding,
    Standardiser,
    as_matrix,
    as_samples,
    as_vector,
    normal_scores,
    require_count,
    require_rows,
    standardise,
)


def test_every_kind_of_column_is_encoded():
    frame = pd.DataFrame(
        {
            "number": pd.array([1, 2, 3], dtype="Int64"),
            "flag": [True, False, True],
            "text": ["b", "a", "b"],
            "factor": pd.Categorical([7, 7, 5], categories=[5, 6, 7]),
            "day": pd.to_datetime(["1970-01-01", "1970-01-02", "1970-01-01"]),
        }
    )
    expected = [[1, 1, 0, 1, 0, 1, 0], [2, 0, 1, 0, 0, 1, 86400], [3, 1, 0, 1, 1, 0, 0]]
    np.testing.assert_array_equal(as_matrix(frame, "z"), expected)
    np.testing.assert_array_equal(Encoding.fit(frame, "z").sources, [0, 1, 2, 2, 3, 3, 4])


def test_numbers_beside_text_in_a_list_stay_numbers():
    encoded = as_matrix([[1.5, "a"], [2.5, "b"]], "z")
    np.testing.assert_array_equal(encoded, [[1.5, 1, 0], [2.5, 0, 1]])


def test_the_result_is_a_copy():
    data = np.ones((3, 2))
    as_matrix(data, "x")[:] = 0
    assert data.all()


def test_later_frames_are_matched_by_name_and_new_levels_set_no_indicator():
    encoding = Encoding.fit(pd.DataFrame({"a": [1, 2], "b": ["u", "v"]}), "X")
    later = pd.DataFrame({"b": ["v", "w"], "a": [5, 6]})
    np.testing.assert_array_equal(encoding.transform(later, "X"), [[5, 0, 1], [6, 0, 0]])
    with pytest.raises(ValueError, match="must have the columns"):
        encoding.transform(later.rename(columns={"a": "c"}), "X")


def test_two_samples_share_their_levels():
    x, y = as_samples(["a", "b"], pd.Series(["c", "b", "b"]), min_rows=2)
    np.testing.assert_array_equal(x, [[1, 0, 0], [0, 1, 0]])
    np.testing.assert_array_equal(y, [[0, 0, 1], [0, 1, 0], [0, 1, 0]])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pd.DataFrame({"age": [1, np.nan]}), "Column 'age' of z has NaN.*position 1"),
        (pd.DataFrame({"age": [1, np.inf], "sex": ["f", "m"]}), "Column 'age' of z"),
        (pd.DataFrame({"age": [1, 2], "sex": ["f", None]}), "Column 'sex' of z"),
        (pd.Series([1, None], dtype="Int64"), "^z has NaN"),
        (np.array([[1, 2], [3, np.inf]]), "Column 1 of z"),
        (np.ma.masked_equal([1.0, -99.0], -99), "^z has NaN"),
        ([f"{i},5" for i in range(30)], "z holds text with 30 distinct values"),
        (np.zeros((2, 2, 2)), "3 dimensions"),
        ([1j, 2], "complex"),
        ([], "no rows"),
    ],
)
def test_bad_data_is_refused_by_name(data, message):
    with pytest.raises(ValueError, match=message):
        as_matrix(data, "z")


def test_shapes_and_options_are_refused_by_name():
    with pytest.raises(ValueError, match="x has 2, y has 3"):
        require_rows(1, x=[1, 2], y=[1, 2, 3])
    with pytest.raises(ValueError, match="y must have at least 3 rows; got 2"):
        as_samples([1, 2, 3], [1, 2], min_rows=3)
    with pytest.raises(ValueError, match="numeric in one"):
        as_samples([1, 2], ["a", "b"], min_rows=2)
    with pytest.raises(ValueError, match="y must be one column"):
        as_vector(np.ones((3, 2)), "y")
    with pytest.raises(ValueError, match="n_permutations must be an integer"):
        require_count("n_permutations", 9.5)


@pytest.mark.parametrize("unit", [1e-200, 1e-3, 1e200])
def test_standardising_removes_units(unit):
    values = np.random.default_rng(0).normal(size=(50, 2))
    expected = (values - values.mean(axis=0)) / values.std(axis=0)
    np.testing.assert_allclose(standardise((values + 3) * unit), expected, atol=1e-12)


def test_constant_columns_become_zero_and_come_back():
    values = np.array([[0.3, 0.0, 1.0], [0.1 + 0.2, 0.0, 3.0]])
    scaler = Standardiser.fit(values)
    np.testing.assert_allclose(scaler.transform(values), [[0, 0, -1], [0, 0, 1]])
    np.testing.assert_allclose(scaler.inverse_transform(scaler.transform(values)), values)


def test_normal_scores_depend_on_order_alone_and_keep_ties():
    values = np.array([[1e9, 2.0], [-3.0, 2.0], [0.5, 2.0], [0.5, 2.0]])
    expected = [[1.1503, 0], [-1.1503, 0], [0, 0], [0, 0]]
    np.testing.assert_allclose(normal_scores(values), expected, atol=1e-4)
