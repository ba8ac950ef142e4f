from sklearn.utils.estimator_checks import parametrize_with_checks

import tallymix as tm

FRACTIONS = "the check's data holds fractions, which are refused rather than thresholded"


def expected_failures(_):
    return dict.fromkeys(
        [
            "check_positive_only_tag_during_fit",
            "check_sample_weight_equivalence_on_dense_data",
            "check_sample_weight_equivalence_on_sparse_data",
            "check_classifiers_one_label_sample_weights",
        ],
        FRACTIONS,
    )


@parametrize_with_checks(
    [tm.ProfileClassifier(), tm.LatentClassModel(3)], expected_failed_checks=expected_failures
)
def test_estimator_checks(estimator, check):
    check(estimator)
