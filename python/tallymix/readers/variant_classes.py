"""Which rows of a MAF count as a mutation."""

import re
from collections.abc import Iterable

from tallymix.readers.values import key_of

# Each class, and the Sequence Ontology terms that stand for it.
_CODING = {
    "Missense_Mutation": "missense missense_variant coding_sequence_variant",
    "Nonsense_Mutation": "nonsense stop_gained",
    "Nonstop_Mutation": "stop_lost",
    "Frame_Shift_Del": "",
    "Frame_Shift_Ins": "",
    "Frame_Shift": "frameshift_variant",
    "In_Frame_Del": "inframe_deletion disruptive_inframe_deletion conservative_inframe_deletion",
    "In_Frame_Ins": "inframe_insertion disruptive_inframe_insertion conservative_inframe_insertion",
    "Splice_Site": "splice_acceptor_variant splice_donor_variant transcript_ablation",
    "Splice_Region": "splice_region_variant splice_donor_5th_base_variant "
    "splice_donor_region_variant splice_polypyrimidine_tract_variant",
    "Translation_Start_Site": "start_lost initiator_codon_variant",
    "Targeted_Region": "protein_altering_variant",
}
_NOT_CODING = {
    "Silent": "synonymous synonymous_variant stop_retained_variant start_retained_variant "
    "incomplete_terminal_codon_variant NMD_transcript_variant",
    "Intron": "intronic intron_variant intragenic_variant",
    "IGR": "intergenic intergenic_variant intergenic_region regulatory_region_variant "
    "TF_binding_site_variant",
    "RNA": "non_coding_transcript_exon_variant non_coding_transcript_variant "
    "non_coding_exon_variant mature_miRNA_variant",
    "lincRNA": "",
    "3'UTR": "3_prime_UTR_variant UTR3 THREE_PRIME_UTR",
    "5'UTR": "5_prime_UTR_variant 5_prime_UTR_premature_start_codon_gain_variant UTR5 "
    "FIVE_PRIME_UTR",
    "3'Flank": "downstream_gene_variant THREE_PRIME_FLANK",
    "5'Flank": "upstream_gene_variant FIVE_PRIME_FLANK",
}
_CLASS_OF = {
    key_of(term): name
    for name, terms in (_CODING | _NOT_CODING).items()
    for term in (name, *terms.split())
}
PROMOTER = "5'Flank"


def classes_of(word: str) -> set[str]:
    """The classes that a cell names, such as ``missense_variant&splice_region_variant``."""
    return {_CLASS_OF.get(key_of(term), term.strip().upper()) for term in re.split("[,&;]", word)}


def is_known(word: str) -> bool:
    return any(name in _CODING or name in _NOT_CODING for name in classes_of(word))


def chosen_classes(classes: str | Iterable[str] | None) -> str | list[str] | None:
    """The `classes=` option in one spelling, so that two readings can be compared."""
    if classes is None or (isinstance(classes, str) and classes == "all"):
        return classes
    words = [classes] if isinstance(classes, str) else classes
    return sorted({name for word in words for name in classes_of(word)})


def counts(word: str, chosen: str | list[str] | None) -> bool:
    names = classes_of(word)
    if chosen is None:
        return not names <= _NOT_CODING.keys()
    # Sequence Ontology does not say whether a frameshift inserts or deletes.
    if "Frame_Shift" in names:
        names |= {"Frame_Shift_Del", "Frame_Shift_Ins"}
    return chosen == "all" or not names.isdisjoint(chosen)
