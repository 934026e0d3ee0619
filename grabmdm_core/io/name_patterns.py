"""Regular expressions for the names of ids, labels, features and tables, and for missing values.

Arrow evaluates these patterns too, so they use no look-around and no back-references.
"""

import re


def _compile_pattern(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE)


_SEPARATOR = "[ _.-]?"
_LEADING_WORDS = "(.*[ _.-])?"
_ID_SUFFIX = rf"{_SEPARATOR}(ids?|name|no\.?|nr|number|code|#)"
_SAMPLE = "sample|subject|patient|participant|specimen|mouse|animal|donor|individual|cell|barcode"
_FEATURE = (
    "gene|feature|protein|probe|metabolite|compound|otu|asv|taxon|peak|transcript|lipid|variable|"
    "analyte|marker|wavelength|wavenumber|mirna|symbol|peptide|assay|clade"
)

# Headings of the line that names the samples or the features
SAMPLE_WORD = _compile_pattern(rf"#?\s*({_SAMPLE}|well)s?({_ID_SUFFIX})?")
FEATURE_WORD = _compile_pattern(
    rf"#?\s*((ensembl|entrez|hugo|hgnc){_SEPARATOR})?({_FEATURE})s?({_ID_SUFFIX}|{_SEPARATOR}symbol)?|"
    r"id_ref|uniprot|accession|m/?z"
)
COUNTER_NAME = _compile_pattern(
    rf"|#|no\.?|nr\.?|x|\.\.\.1|(level_|unnamed: )0(\.\d)?|index|row({_SEPARATOR}names?)?"
)
ID_NAME = _compile_pattern(
    rf"#?\s*(id|name|index|row(\.?names?)?|unnamed: 0|.*[ _.-]id)|{SAMPLE_WORD.pattern}"
)

# Headings of annotations
LABEL_NAME = _compile_pattern(
    rf"{_LEADING_WORDS}(label|class|group|cluster|target|condition|treatment|(cell|sub)?type|outcome|"
    rf"diagnosis|genotype|category|species|gt|gnd)s?({_ID_SUFFIX})?|y"
)
DESIGN_NAME = _compile_pattern(
    rf"{_LEADING_WORDS}(batch|plate|run|sex|gender|rep(licate)?|injection|site|cage)({_ID_SUFFIX})?"
)
TECHNICAL_NAME = _compile_pattern(
    rf"{_LEADING_WORDS}(batch|plate|run|lane|lot|site|date|operator|cent(re|er)|instrument|chip)"
    r"([ _.-]?\w+)?"
)
ORDER_NAME = _compile_pattern(
    rf"{_LEADING_WORDS}((run|injection|acquisition)?order|injection|timestamp|elapsed)"
    r"([ _.(\[-].*)?"
)
SUBJECT_NAME = _compile_pattern(
    rf"{_LEADING_WORDS}(subject|patient|participant|donor|individual|person|mouse|animal)"
    rf"({_ID_SUFFIX})?"
)
NEVER_MEASURED = _compile_pattern(rf"label|target|time|timestamp|{_LEADING_WORDS}date(time)?")
TIME_NAME = _compile_pattern(
    rf"{_LEADING_WORDS}(time({_SEPARATOR}point)?|visit|hour|day|week|month|year|dose)s?"
    rf"([ _.(\[-].{{1,6}})?"
)
AGE_OR_TIME = _compile_pattern(rf"{_LEADING_WORDS}(age|stage)([ _.(\[-].*)?|" + TIME_NAME.pattern)
REPEAT_NAME = _compile_pattern(
    rf"{_LEADING_WORDS}(tech)?(rep|replicate|repeat|inj|injection|run|order|lane|well|plate|batch|file|"
    rf"read|scan|aliquot|measurement|date)({_ID_SUFFIX})?"
)
COVARIATE_NAME = _compile_pattern(
    rf"{_LEADING_WORDS}(age|weight|height|bmi|rin|order|passage|purity)([ _.(\[-].*)?|"
    + TIME_NAME.pattern
)
DESCRIPTION_NAME = _compile_pattern(
    rf"{_LEADING_WORDS}(length|width|start|end|position|pos|chr|chromosome|gc|m/?z|rt|mass|score|"
    rf"entrez({_SEPARATOR}gene)?|tax{_SEPARATOR}id|id|retention{_SEPARATOR}time|basemean|aveexpr|stat|lfcse|fdr|"
    rf"log2?{_SEPARATOR}(fc|fold{_SEPARATOR}change)|[pq]{_SEPARATOR}(val(ue)?|adj))( ?[(\[].*)?|"
    + FEATURE_WORD.pattern
)
VALUE_NAME = _compile_pattern(
    rf"{_LEADING_WORDS}(value|intensity|counts?|abundance|expression|conc(entration)?|area|amount|"
    r"level|signal|quantity|measurement|result|tpm|fpkm)( ?[(\[].*)?"
)
VIEW_NAME = _compile_pattern(rf"view|modality|omics?|layer|platform|(data|assay){_SEPARATOR}type")

# Names of tables
SHEET_NAME = _compile_pattern(
    rf"{_LEADING_WORDS}(labels?|meta(data)?|annotations?|pheno(type)?s?|design|coldata|"
    rf"sample{_SEPARATOR}(sheet|info)|obs)"
)
COMMENT_SHEET_NAME = _compile_pattern(
    rf"read{_SEPARATOR}me.*|notes?|about|legend|contents|instructions"
)
MAYBE_SHEET_NAME = _compile_pattern(
    rf"{_LEADING_WORDS}({_SAMPLE}|sheet|info|clinical|group|key|cohort)s?"
)

# Names of single samples and features
SAMPLE_LIKE = _compile_pattern(
    rf"({_SAMPLE}|s|gsm|[sed]rr|tcga|ctrl|control|case|wt|ko|treated|tumou?r|normal){_SEPARATOR}\d.*|"
    r"tcga[.-].*|[acgt]{14,}(-\d+)?|.*\.(bam|raw|mzx?ml|cel|fcs|fastq.*)|.*[ _.-]rep\d+"
)
FEATURE_LIKE = _compile_pattern(
    rf"(({_FEATURE})s?|[fgvxc]|feat|var|col(umn)?|pc|dim|ft|cg|hmdb|ilmn|rs|ens[a-z]+|[nx][mrp]|q|item|"
    rf"t|time|day|week|hour|cycle|sensor|ch(annel)?|band|bin|drug|trait|mz){_SEPARATOR}\d.*|"
    r"\d+\.\d+.*|\d+_.*at|m\d+t\d+.*|chr\w+[:_-]\d.*|.*mir-.*|[a-z]__.*|\d+ ?nm"
)
STATISTIC_NAME = _compile_pattern(
    r"(grand )?(totals?|sum|summe|gesamt|mean|mittelwert|average|avg|median|stdev|std)\.?:?"
)
MAYBE_STATISTIC_NAME = _compile_pattern(
    r"(sd|se|sem|%?cv%?|%?rsd|min|max|n|count|std\.? ?dev)\.?:?"
)

# Cells
DATE_OR_TIME = _compile_pattern(r"\d{1,4}[/.-]\d{1,2}[/.-]\d{1,4}([ T].*)?|\d{1,2}:\d\d.*")
NOT_AVAILABLE = _compile_pattern(r"|n/?a|nan|<na>|#n/a|\[(not \w+|unknown|discrepancy|pending)\]")
MISSING_VALUE_WORD = _compile_pattern(
    r"n\.?/?a\.?|null|none|nat|missing|n\.?/?d\.?|not detected|filtered|[-–—.?]|--+|"
    r"[+-]?inf(inity)?|[+-]?∞|#(nv|div/0!|value!|ref!|num!|name\?|null!)|" + NOT_AVAILABLE.pattern
)
BELOW_LIMIT_WORD = _compile_pattern(r"[<≤]\s*\S+|b?lod|b?l?loq|bdl|bld")
