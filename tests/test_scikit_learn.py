from sklearn.utils.estimator_checks import parametrize_with_checks

import tallymix as tm

FRACTIONS = dict.fromkeys(
    [
        "check_positive_only_tag_during_fit",
        "check_sample_weight_equivalence_on_dense_data",
        "check_sample_weight_equivalence_on_sparse_data",
        "check_classifiers_one_label_sample_weights",
    ],
    "its data holds fractions, which are refused rather than thresholded",
)
LABELS = dict.fromkeys(
    [
        "check_dict_unchanged",
        "check_dont_overwrite_parameters",
        "check_dtype_object",
        "check_estimator_sparse_array",
        "check_estimator_sparse_matrix",
        "check_f_contiguous_array_estimator",
        "check_fit2d_1feature",
        "check_fit2d_predict1d",
        "check_methods_sample_order_invariance",
        "check_methods_subset_invariance",
    ],
    "it passes more labels than clusters, and the mixture takes y for known labels",
)


def expected_failures(estimator):
    return FRACTIONS | LABELS if isinstance(estimator, tm.LatentClassModel) else FRACTIONS


@parametrize_with_checks(
    [tm.ProfileClassifier(), tm.LatentClassModel(3)], expected_failed_checks=expected_failures
)
def test_estimator_checks(estimator, check):
    check(estimator)
