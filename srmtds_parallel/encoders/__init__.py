"""From the user's attributes to the *features* that members learn from.

    number, category  -->  itself
    time              -->  hour, weekday, day, month --,
    identifier        -->  one token ------------------+--> token model --> a score for each class
    text              -->  its length, and its words --'

This is done once for all members. A row's scores are taken before its label is learned.
"""
