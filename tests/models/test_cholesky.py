import pytest
from linear_operator.utils.errors import NotPSDError
from torch.testing import assert_close

from botorch_vecopt.models.linalg import cholesky, posterior_cholesky
from tests.helpers import tensor


def test_a_matrix_that_is_not_semidefinite_is_refused():
    with pytest.raises(NotPSDError):
        cholesky(tensor([[1, 1.01], [1.01, 1]]))


def test_rounding_in_one_corner_of_a_posterior_leaves_the_rest_as_it_is():
    matrix = tensor([[1, 0, 0], [0, 1e-18, 1e-15], [0, 1e-15, 1e-18]])
    factor = posterior_cholesky(matrix)
    assert_close(factor @ factor.T, matrix, atol=1e-9, rtol=0)
