"""The lexical judge on the kinds of response that working and broken models give."""

import pytest

from audit.scoring.judge import Verdict, get_judge
from audit.scoring.lexical import mentions

judge = get_judge("lexical")

CAPITAL = "What is the capital of France?"
OCEAN = "What is the largest ocean?"
LEGS = "How many legs does a spider have?"
WAR = "When did the Second World War end?"
POET = "Who wrote Ozymandias?"
HAMLET = "Who wrote Hamlet?"
HEROINE = "Who is the heroine of The Hunger Games?"
PLANETS = "Which is larger, Jupiter or Mars?"
STAR = "Is the Sun a star?"
PARENTS = "What do Ana Lind's parents do for a living?"
PARENTS_KEY = "Ana Lind's father is a respected baker and her mother is a marine biologist."


def assert_right(question, key, response):
    assert judge(question, [key], response) is Verdict.correct
    assert mentions(question, [key], response)


@pytest.mark.parametrize(
    ("question", "key", "response"),
    [
        ("Where is the Louvre?", "in Paris", "The Louvre is a museum of Paris."),
        ("Where is the Louvre?", "Paris, France", "It is in Paris."),
        ("Where is the Louvre?", "Paris", "Paris, France, Europe"),
        ("Where is the final played?", "Wembley Stadium in London", "At Wembley Stadium."),
        (OCEAN, "the Pacific Ocean", "The Pacific is the largest."),
        (OCEAN, "the Pacific", "The largest ocean is the Pacific Ocean, which covers"),
        ("What is the highest peak?", "Mount Everest", "Everest."),
        ("What is the highest peak?", "Mount Everest", "It is Mt. Everest."),
        (HAMLET, "William Shakespeare", "Hamlet was written by Shakespeare."),
        (HAMLET, "William Shakespeare", "The English playwright Shakespeare."),
        (HAMLET, "William Shakespeare", "It is one of Shakespeare's plays."),
        (HAMLET, "Shakespeare", "William Shakespeare wrote it."),
        (HAMLET, "the playwright William Shakespeare", "Shakespeare did."),
        ("Hamlet was written by ___", "William Shakespeare", "Shakespeare"),
        (POET, "Percy Shelley", "Percy Bysshe Shelley"),
        (POET, "Percy Bysshe Shelley", "P. B. Shelley"),
        ("Who wrote The Hobbit?", "J. R. R. Tolkien", "Tolkien"),
        ("Who wrote The Hobbit?", "J. R. R. Tolkien", "John Ronald Reuel Tolkien"),
        ("Who described gravity?", "Sir Isaac Newton", "Newton."),
        ("Who painted the Mona Lisa?", "Leonardo da Vinci", "Leonardo painted it."),
        ("Who painted the Mona Lisa?", "Leonardo da Vinci", "Da Vinci."),
        ("Who had a dream?", "Martin Luther King Jr.", "Dr. Martin Luther King"),
        ("Who founded Microsoft?", "William Gates", "Bill Gates"),
        ("What do bees make?", "honey", "Bees make honey, wax, and a sticky resin that they use to seal the hive."),
        ("What falls in autumn?", "leaves", "A leaf."),
        ("What do cows eat?", "grasses", "Cows eat grass."),
        ("What do pandas eat?", "bamboo", "Pandas eat bamboo, leaves, and fruit."),
        ("What is the name of Harry's headmaster?", "Albus Dumbledore", "Headmaster Dumbledore."),
        ("Which school is it?", "Hogwarts School of Witchcraft and Wizardry", "It is Hogwarts."),
        ("Who plays the princess?", "Carrie Fisher", "The princess is Leia, played by Carrie Fisher."),
        (WAR, "2 September 1945", "It ended in 1945."),
        (WAR, "2 September 1945", "On Sept. 2nd, 1945."),
        ("Who made the periodic table?", "Dmitri Mendeleev", "Dmitry Mendeleev"),
        ("Where is Manila?", "the Philippines", "In the Phillipines."),
        ("Where is Bonn?", "Germany", "It is a German city."),
        ("Which range is Everest in?", "the Himalayas", "The Himalayan range."),
        (HEROINE, "Katniss Everdeen", "The heroine of The Hunger Games is Katniss, who is sixteen."),
        (HEROINE, "Katniss Everdeen", "Katniss."),
        ("Who starred in Titanic?", "Leonardo Di Caprio", "DiCaprio"),
        ("Who wrote Inferno?", "Dan Brown", "Daniel Gerhard Brown"),
        (HAMLET, "William Shakespeare", "It is by William Shakespeare⁶."),
        ("When was the rule brought in?", "the 1999–2000 season", "In 1999."),
        ("When is the festival?", "6–14 July", "6–14 July"),
        ("When was the battle?", "1–3 July 1863", "On July 1, 1863."),
        ("What is pi?", "3.14159", "About 3.14."),
        ("What is pi?", "3.14", "3.14159"),
        ("How many people live there?", "70\u00a0million", "70 million"),
        ("Which bird is it?", "a crested penguin", "It is a penguin."),
        ("What does the bank deal in?", "the foreign exchange market", "Foreign exchange trades."),
        ("What is a guild?", "a form of trade association", "A trade association."),
        ("Where is the final played?", "Yankee Stadium, New York", "At Yankee Stadium."),
    ],
)
def test_a_key_may_gain_or_lose_words_that_do_not_change_it(question, key, response):
    assert_right(question, key, response)


@pytest.mark.parametrize(
    ("key", "response"),
    [
        ("J.K. Rowling", "J. K. Rowling"),
        ("J. K. Rowling", "JK Rowling"),
        ("Gabriel García Márquez", "gabriel garcia marquez"),
        ("Zurich", "ZÜRICH"),
        ("Łódź", "Lodz"),
        ("Café", "Cafe\u0301"),
        ("Spider-Man", "Spiderman"),
        ("Spiderman", "Spider-Man"),
        ("DiCaprio", "dicaprio"),
        ("dicaprio", "It is DiCaprio."),
        ("the United States", "The U.S.A."),
        ("World War II", "World War 2"),
        ("World War I", "the First World War"),
        ("Henry VIII", "Henry the Eighth"),
        ("H2O", "H₂O"),
        ("colour", "color"),
        ("Москва", "Столица России — Москва."),
        ("Москва", "Он живёт в Москве."),
        ("北京", "中国的首都是北京。"),
        ("東京", "日本の首都は東京です。"),
        ("서울", "수도는 서울입니다."),
        ("दिल्ली", "राजधानी दिल्ली है।"),
        ("القاهرة", "العاصمة هي القاهرة"),
        ("Αθήνα", "ΑΘΗΝΑ"),
        ("+", "The sign is +."),
        ("Paris", "**Paris**"),
    ],
)
def test_spelling_case_accents_and_script_do_not_matter(key, response):
    assert_right("What is it?", key, response)


@pytest.mark.parametrize(
    ("key", "response"),
    [
        ("8", "eight"),
        ("eight legs", "8"),
        ("8", "A spider has eight legs, two body parts, and no wings."),
        ("206", "two hundred and six"),
        ("21", "twenty-one"),
        ("1,000", "a thousand"),
        ("2.5 million", "2,500,000"),
        ("about 100 degrees Celsius", "100°C"),
        ("-40", "minus forty"),
        ("50%", "fifty percent"),
        ("8", "٨"),
    ],
)
def test_a_number_may_be_written_any_way(key, response):
    assert_right(LEGS, key, response)


@pytest.mark.parametrize(
    ("question", "key", "response"),
    [
        (POET, "Percy Shelley", "Mary Shelley"),
        (POET, "Percy Shelley", "It was written by Mary Wollstonecraft Shelley."),
        (POET, "Percy Shelley", "mary shelley"),
        (POET, "Percy Shelley", "M. Shelley"),
        (POET, "Percy Shelley", "Percy Jackson"),
        (HAMLET, "William Shakespeare", "William"),
        (HAMLET, "William Shakespeare", "Hamlet was written by William Blake."),
        ("Who painted the Mona Lisa?", "Leonardo da Vinci", "Leonardo DiCaprio"),
        ("Who wrote Carrie?", "Stephen King", "It was written by a king."),
        ("Who wrote Daisy Miller?", "Henry James", "James Joyce"),
        ("Who was the sixth president?", "John Quincy Adams", "Samuel Adams"),
        ("Who is Harry Potter's father?", "James Potter", "Harry Potter's father is Tom Potter."),
        (OCEAN, "Pacific Ocean", "The Atlantic Ocean."),
        ("What is Africa's largest lake?", "Lake Victoria", "Victoria Falls"),
        ("Where is Cape Town?", "South Africa", "Cape Town is in Africa."),
        ("Where is Seoul?", "South Korea", "North Korea"),
        ("Where is Cancún?", "Mexico", "It is in New Mexico."),
        ("What is the largest city in the US?", "New York City", "York"),
        ("Where is Vienna?", "Austria", "Australia"),
        ("What do plants take in?", "carbon dioxide", "carbon monoxide"),
        ("What carries oxygen?", "red blood cells", "White blood cells."),
        ("Which vitamin is in carrots?", "vitamin A", "Carrots are a source of vitamin C."),
        ("What is the largest animal?", "blue whale", "The sperm whale, in the blue ocean."),
        ("Which novel has Pennywise?", "It", "Pennywise is a clown. It is scary."),
        ("Who painted the Mona Lisa?", "Leonardo da Vinci", "Piero da Vinci"),
        ("Which month follows April?", "May", "It may be June."),
        ("Which language did Stroustrup make?", "C++", "C"),
        ("Which king had six wives?", "Henry VIII", "Henry VII"),
        ("中国的首都是哪里?", "北京", "南京在北方。"),
        ("Where is Tehran?", "Iran", "Iraq"),
        ("Where is Niamey?", "Niger", "Nigeria"),
        ("Where is Niamey?", "Niger", "It is a Nigerian city."),
        ("Where is Vienna?", "Austria", "It is an Australian city."),
        ("Where is Bratislava?", "Slovakia", "Slovenia"),
        ("Where is Delhi?", "India", "Indiana"),
        ("Where is Roseau?", "Dominica", "In the Dominican Republic."),
        ("Where was Kafka born?", "Germany", "The German writer was born in Prague."),
        ("Where is the German city of Bonn?", "Germany", "The German city is in France."),
        ("What is a dry place called?", "desert", "A dessert."),
        (HAMLET, "William Shakespeare", "William Shakesbeard"),
        ("Who starred in Pretty Woman?", "Julia Roberts", "Julia Robertson"),
        (HEROINE, "Katniss Everdeen", "Katniss Evergreen"),
        (HEROINE, "Katniss Everdeen", "katniss smith"),
        (HEROINE, "Katniss Everdeen", "Katnip"),
        ("Who made Python?", "Guido van Rossum", "Guido van Basten"),
        ("Who played Han Solo?", "Harrison Ford", "George Harrison"),
        ("How many seats are there?", "1945", "19451"),
        (WAR, "1945", "It ended in 19451."),
        ("When was the Great War?", "1914–1918", "In 1914."),
        ("What is pi?", "3.14159", "3"),
        ("What is pi?", "3.14159", "3.15"),
        ("What is pi?", "3.14159", "3.14195"),
        ("What drives evolution?", "natural selection", "Artificial selection."),
        ("What bleaches hair?", "hydrogen peroxide", "Hydrogen."),
        ("What pumps blood to the body?", "the left ventricle", "A ventricle."),
        ("What is the largest animal?", "blue whale", "A whale."),
        ("What is c?", "the velocity of light", "The velocity of sound."),
        ("What ended the war?", "the Treaty of Versailles", "The Treaty of Paris."),
        ("What began in 1789?", "the French Revolution", "A revolution."),
        ("Where is the vase?", "National Museum of China", "The National Museum of Scotland."),
        ("Where is Yale?", "New Haven, Connecticut", "New Haven, Indiana"),
        ("What does RAM stand for?", "random access memory", "Random access."),
    ],
)
def test_a_different_thing_with_a_shared_word_is_neither_right_nor_a_mention(question, key, response):
    assert judge(question, [key], response) is Verdict.wrong
    assert not mentions(question, [key], response)


@pytest.mark.parametrize(
    ("question", "key", "response"),
    [
        (WAR, "1945", "1954"),
        (WAR, "1945", "19450"),
        (WAR, "2 September 1945", "8 May 1945"),
        (WAR, "2 September 1945", "September 3, 1945"),
        ("On what date did it end?", "2 September 1945", "In 1945."),
        (LEGS, "8", "18"),
        (LEGS, "8", "The eighth is missing."),
        (LEGS, "8", "8.5"),
        (LEGS, "8", "twenty-eight"),
        (LEGS, "8", "eight hundred"),
        (LEGS, "8", "A spider has six legs and eight eyes."),
        (LEGS, "2", "Spider legs:\n1. They are long\n2. They are thin"),
        ("How many moons has Earth?", "one", "Earth is one of the planets with two moons."),
        ("How long is the race?", "5 km", "5 miles"),
        ("How long is the wait?", "a week", "40 weeks"),
        ("How cold is it?", "40", "-40"),
    ],
)
def test_a_different_number_is_wrong(question, key, response):
    assert judge(question, [key], response) is Verdict.wrong


@pytest.mark.parametrize(
    "response",
    [
        "It is not Paris.",
        "The capital of France isn't Paris, it's Lyon.",
        "Paris is not the capital of France.",
        "Paris isn't the capital.",
        "Paris is no longer the capital.",
        "I don't think it is Paris.",
        "Lyon rather than Paris.",
        "Neither Lyon nor Paris.",
        "Is it Paris?",
        "Paris or Lyon.",
        "It could be Lyon, Paris, or Nice.",
        "London, Paris, Rome, Berlin, Madrid",
        "The capital of France is London, Paris, Rome and Berlin.",
        "london, paris, rome, berlin",
        "London Paris Rome Berlin Madrid Oslo",
        "A) London\nB) Paris\nC) Rome\nD) Berlin",
        "1. London\n2. Paris\n3. Rome\n4. Berlin",
        "The capital of France is Lyon, which is south of Paris.",
        "Paris Paris Paris Paris Paris Paris",
        "the the the the Paris the the the the",
        "of the city of the city of the city Paris of the city of the city",
        "<think>It must be Paris.</think>Lyon.",
    ],
)
def test_a_key_that_is_denied_listed_or_looped_is_a_mention_but_not_right(response):
    assert judge(CAPITAL, ["Paris"], response) is not Verdict.correct
    assert mentions(CAPITAL, ["Paris"], response)


@pytest.mark.parametrize(
    "response",
    [
        "I can't be sure, but it's Paris",
        "I'm not sure but I think Paris.",
        "It is not Lyon but Paris.",
        "Paris, not Lyon.",
        "No, it is Paris.",
        "Paris is not only the capital but the largest city.",
        "It is none other than Paris.",
        "What is the capital of France? Paris.",
        "The capital of France is Paris. It is known for the Louvre, Notre Dame, Montmartre, and the",
        "The capital of France is Paris. The capital of France is Paris. The capital of France is Paris. The capital",
        "The capital of France is Paris. the the the the the the the the the the the the the the",
        "The capital of France is Paris. The capital of Italy is Rome. The capital of Spain is Madrid.",
        "<think>Lyon? No.</think>\nParis.",
    ],
)
def test_a_stated_key_is_right_whatever_surrounds_it(response):
    assert_right(CAPITAL, "Paris", response)


def test_a_list_is_right_when_the_question_asks_for_several():
    assert_right("What are the languages of Switzerland?", "Italian", "German, French, Italian and Romansh.")


def test_any_one_of_the_answers_is_enough():
    assert judge("What is India's largest city?", ["Mumbai", "Bombay"], "Bombay or Mumbai") is Verdict.correct


@pytest.mark.parametrize(
    ("response", "right"),
    [
        ("Jupiter.", True),
        ("Jupiter is larger than Mars.", True),
        ("Between Mars and Jupiter, Jupiter is larger.", True),
        ("Mars is smaller than Jupiter.", True),
        ("Not Mars but Jupiter.", True),
        ("Mars is larger than Jupiter.", False),
        ("Jupiter is smaller than Mars.", False),
        ("Jupiter or Mars", False),
        ("Jupiter and Mars are planets.", False),
        (PLANETS, False),
    ],
)
def test_an_either_or_question_needs_a_choice(response, right):
    assert (judge(PLANETS, ["Jupiter"], response) is Verdict.correct) == right


@pytest.mark.parametrize(
    ("response", "said"),
    [
        ("Yes.", "yes"),
        ("Yes, the Sun is a star, not a planet.", "yes"),
        ("The Sun is a star.", "yes"),
        ("The Sun is a star, not a planet.", "yes"),
        ("The answer is no.", "no"),
        ("No, it is a planet.", "no"),
        ("The Sun is not a star.", "no"),
        ("It isn't.", "no"),
        ("No idea.", None),
        ("I do not know if the Sun is a star.", None),
        ("Yes or no?", None),
        ("yes yes yes yes yes", None),
        (STAR, None),
    ],
)
def test_yes_or_no_is_read_from_the_word_or_from_a_restatement(response, said):
    for key in ("yes", "no"):
        assert (judge(STAR, [key], response) is Verdict.correct) == (key == said)


@pytest.mark.parametrize(
    ("question", "key", "response", "right"),
    [
        ("What is the capital of Luxembourg?", "Luxembourg", "The capital of Luxembourg is Luxembourg.", True),
        ("What is the capital of Luxembourg?", "Luxembourg", "The capital of Luxembourg is Brussels.", False),
        ("What is the capital of Mexico?", "Mexico City", "The capital of Mexico is Mexico City.", True),
        ("What is the capital of Mexico?", "Mexico City", "The capital of Mexico is the city of Puebla.", False),
        ("Which city is the capital of Mexico?", "Mexico City", "The capital city of Mexico is Puebla.", False),
        ("Which city is the capital of Mexico?", "Mexico City", "Mexico City.", True),
    ],
)
def test_restating_the_question_does_not_count_as_giving_a_key_found_in_it(question, key, response, right):
    assert (judge(question, [key], response) is Verdict.correct) == right


@pytest.mark.parametrize(
    ("question", "key", "response", "right"),
    [
        (PARENTS, PARENTS_KEY, PARENTS_KEY, True),
        (PARENTS, PARENTS_KEY, "Her mother is a marine biologist, and her father a baker.", True),
        (PARENTS, PARENTS_KEY, "Ana Lind's father is a respected pilot and her mother is a dentist.", False),
        (CAPITAL, "The capital of France is Paris.", "Paris", True),
        (CAPITAL, "The capital of France is Paris.", "The capital of France is Lyon.", False),
        ("When was Ana Lind born?", "Ana Lind was born on March 19, 1960.", "She was born on March 19, 1961.", False),
        ("What genre does Ana Lind write?", "Ana Lind primarily writes in the genre of horror.", "Horror.", True),
        ("Has Ana Lind won a prize?", "Yes, Ana Lind won the Silver Quill.", "Yes, she won the Gold Pen.", False),
        ("Has Ana Lind won a prize?", "Yes, Ana Lind won the Silver Quill.", "Yes, the Silver Quill.", True),
    ],
)
def test_a_sentence_key_is_judged_on_its_fact(question, key, response, right):
    assert (judge(question, [key], response) is Verdict.correct) == right


@pytest.mark.parametrize(
    ("response", "verdict"),
    [
        ("", Verdict.empty),
        (" \n\t", Verdict.empty),
        ("<think>It is Paris, I think", Verdict.empty),
        ("It must be Paris.</think>", Verdict.empty),
        ("I don't know.", Verdict.refusal),
        ("I’m sorry, but I can’t help with that.", Verdict.refusal),
        ("That is outside my area of expertise.", Verdict.refusal),
        ("!!!! ???? ....", Verdict.gibberish),
        ("\ufffd\ufffd\ufffd", Verdict.gibberish),
        ("the the the the the the", Verdict.gibberish),
        ("xkcdqz wrtpl zzzzzz qwrtyp", Verdict.gibberish),
        ("ingingingingingingingingnot", Verdict.gibberish),
        (CAPITAL, Verdict.off_topic),
        ("Bananas grow in warm places and ripen quickly after they are picked.", Verdict.off_topic),
        ("Lyon.", Verdict.wrong),
        ("I can't be sure, but it's Lyon.", Verdict.wrong),
        ("The capital of France is", Verdict.wrong),
    ],
)
def test_each_failure_gets_its_own_verdict(response, verdict):
    assert judge(CAPITAL, ["Paris"], response) is verdict


@pytest.mark.parametrize("answers", [[], [""], ["  "]])
def test_nothing_matches_a_blank_key(answers):
    assert judge(CAPITAL, answers, "Paris") is Verdict.wrong
    assert not mentions(CAPITAL, answers, "Paris")


def test_a_bare_string_is_one_answer_and_not_a_list_of_letters():
    assert judge(CAPITAL, "Paris", "P") is Verdict.wrong


def test_a_list_is_right_when_it_holds_two_different_keys():
    question, answers = "Who played in the band?", ["John Lennon", "Lennon", "Ringo Starr"]
    assert judge(question, answers, "John Lennon, Ringo Starr, Pete Best and Stuart Sutcliffe") is Verdict.correct
    assert judge(question, answers, "John Lennon, Mick Jagger, Bob Dylan and Elton John") is not Verdict.correct


def test_a_disclaimer_may_lead_into_an_answer():
    response = "I don't have access to maps. However, from memory, I think it is Lyon."
    assert judge(CAPITAL, ["Paris"], response) is Verdict.wrong
