"""Everyday texts of many kinds, made up by a language model, for measuring encoders against.

Some encoders, such as e5, crowd all texts into a narrow cone. An encoder's mean vector over these
texts is called its centre. It says where the cone lies and how narrow it is, without looking at the
user's queries.
"""

EVERYDAY_TEXTS = (
    "How do I change the address on my account?",
    "The council approved the new bridge on Tuesday.",
    "honestly the best meal we have had all year",
    "It broke after two days and nobody answers the phone.",
    "What is the tallest mountain in Africa?",
    "Set an alarm for six tomorrow morning",
    "Shares fell after the company cut its forecast.",
    "i keep thinking about what she said last night",
    "The home side won the match in extra time.",
    "Please send the signed form by the end of the week.",
    "The plot is slow, but the acting holds it together.",
    "Patients were followed for twelve months after surgery.",
    "the app crashes whenever I open the settings",
    "We took the early train and walked along the coast.",
    "Thanks, that was quick and easy!",
    "Why was I sent the wrong size?",
    "Researchers have found a cheaper way to store energy.",
    "My manager never tells us what is going on.",
    "Can you recommend something for a long drive?",
    "The court will hear the appeal next spring.",
    "It does the job, nothing more and nothing less.",
    "The children spent the afternoon painting in the garden.",
    "I would like to know when my payment will arrive",
    "Her second album sounds nothing like the first.",
)
