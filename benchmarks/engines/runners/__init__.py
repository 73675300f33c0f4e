"""One module for each engine, whose `Runner(job, weights, **settings)` has a method for each task.

A method takes texts, and returns for each of them:

    generate              the new text and its token ids
    translate, summarize  a text
    score                 the log-probability of each token but the first
    classify              the probability of each label
    tag                   the label of each word
    embed                 a vector
"""
