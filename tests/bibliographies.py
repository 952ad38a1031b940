"""Made-up references, in the shapes in which reference managers and databases export them."""

ZOTERO_RIS = """\
TY  - JOUR
TI  - Walking after surgery
AU  - Writer, A.
AU  - Author, B.
T2  - Journal of Examples
AB  - Patients walked daily.
They went home sooner.
DA  - 2019/03//
PY  - 2019
DO  - https://doi.org/10.5555/walk.1
SN  - 0000-0001
SN  - 0000-0002
KW  - gait
recovery
N1  - <p>Read again.</p>
ZZ  - an unknown tag
ER  - 

TY  - CHAP
TI  - Soil in winter
AU  - Writer, C.
PY  - 2020
SP  - e12
C1  - exclude
ER  - 
"""  # noqa: W291

OVID_RIS = """\
Database: Examples <1974 to 2021>
Search Strategy:
1  walk*.mp. (2)

1.
TY  - JOUR
T1  - Walking after surgery
A1  - Writer, A.
A1  - Author, B.
Y1  - 2019//
N2  - Patients walked daily.
N2  - They went home sooner.
JF  - Journal of Examples
KW  - gait
KW  - recovery
DO  - 10.5555/walk.1
ER  -
Link to the full text: https://example.com/1

2.
TY  - CHAP
T1  - Soil in winter
A1  - Writer, C.
Y1  - 2020//
ER  -
Link to the full text: https://example.com/2
"""

PUBMED = """
PMID- 101
OWN - NLM
VI  - 12
DP  - 2019 Mar
TI  - Walking after
      surgery
LID - S0000-0001(19)1 [pii]
LID - 10.5555/walk.1 [doi]
AB  - Patients walked daily. They went
      home sooner.
FAU - Writer, A.
AU  - Writer A
FAU - Author, B.
AU  - Author B
PT  - Journal Article
JT  - Journal of Examples
MH  - recovery
OT  - gait

PMID- 102
DP  - 2020
TI  - Soil in winter
FAU - Writer, C.
"""

WEB_OF_SCIENCE = """\
FN Clarivate Analytics Web of Science
VR 1.0
PT J
AU Writer, A.
   Author, B.
TI Walking after
   surgery
SO Journal of Examples
DE gait;
   recovery
AB Patients walked daily. They went home sooner.
CR Someone, 2001, J EX
   Another, 2002, J EX
PY 2019
DI 10.5555/walk.1
UT WOS:000000000000101
ER

PT B
AU Writer, C.
TI Soil in winter
PY 2020
ER

EF
"""
