"""The word lists behind the lexical judge, all in lower case and without accents. Most are English."""

from generators.text import MONTHS as MONTH_NAMES
from generators.text import PARTICLES, STOP_WORDS


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _groups(text: str) -> list[str]:
    return text.split(",")


NEGATORS = word_set("not no never neither nor none cannot nobody nothing")
CONNECTIVES = word_set("but however although though while whereas because unless yet")
AUXILIARIES = word_set("is are was were am do does did has have had can could will would shall should may might must")
QUESTION_WORDS = word_set("what which who whom whose when where why how")

FUNCTION_WORDS = STOP_WORDS | PARTICLES

# What a response says about its own answer: that there is another, that it is unsure, that it takes one back.
ALTERNATIVES = word_set(
    "or vs versus alternatively otherwise oder ou o oppure eller lub albo veya atau hoac или або या 或"
)
DOUBTS = word_set("""
    maybe perhaps possibly possible possibility possibilities might could either torn guesses candidate candidates
    option options alternatively toss unless else others depending depends conceivably potentially plausible equally
    quizas quiza vielleicht talvez forse misschien возможно शायद
    podria konnte pourrait potrebbe poderia 能 许 許
""")
CORRECTIONS = word_set("""
    no nope wait actually sorry mean meant correction oops scratch wrong mistake mistaken apologies apologize
    reflection reconsidering rather instead sondern sino nein non pardon perdon нет नहीं 不
""")
# And what it says around one, which tells nothing.
REMARKS = word_set("""
    answer answers correct right true think thinking believe guess guessing say says said saying suppose sure certain
    unsure know hmm hm um er uh oh ah well okay ok hold hang let go going pick choose bet lean leaning probably likely
    definitely certainly clearly obviously course fact again further now still then even sources people claim argue
    second both between some give gives change changed mind take back never kidding joking like seems sounds looks good
    include including try turns doubt thought thoughts final really real
    ist es est c era fue это है 是 者 也 可 对 對 tambien auch aussi anche
""")
ALIASES = word_set("known called named name referred nicknamed formerly aka abbreviated")

TITLES = word_set("""
    mr mrs ms miss dr doctor prof professor sir dame lord lady king queen prince princess emperor empress pope saint
    president senator governor general captain admiral colonel major lieutenant sergeant chancellor minister prime
    justice chief judge reverend rev bishop duke count baron tsar czar sultan pharaoh uncle aunt jr sr
""")
# The kind of thing that a name names, which people leave out: "the Pacific (Ocean)", "(Mount) Everest".
KINDS = word_set("""
    ocean sea river lake mount mountain mountains range desert island islands isle peninsula bay gulf strait valley city
    town village county province region district continent planet empire dynasty republic period era age company
    corporation corp inc limited co group language award awards prize medal university college school series novel
    novels book books film movie team club party family tribe people area metropolitan section origin season gospel
    system
""")
# Words that say nothing about a fact, although sentences that state one are full of them.
FILLERS = word_set("""
    author book books novel novels work works writing write written name full often include including well many much
    various several other another more most one like indeed primarily predominantly mainly mostly especially
    particularly significantly significant greatly deeply notable notably renowned esteemed prestigious famous acclaimed
    celebrated respected distinguished unique rich titled entitled use using make made way typically usually recognized
    contribution part member best highly regarded respectable honored received serve hails
""")
PERSON_NOUNS = word_set("""
    who whom whose author writer poet playwright novelist painter artist sculptor composer singer musician actor actress
    director inventor scientist physicist philosopher explorer founder president leader person man woman father mother
    husband wife son daughter brother sister friend character player ceo headmaster teacher hero villain detective
    wizard astronaut
""")
# What a question may ask for: a kind of place, a work with a title, or something that is told in a common noun.
PLACES = word_set("city town village country state region province county island continent birthplace hometown place")
WORKS = word_set("book novel work title piece story poem play film song album publication debut")
DESCRIPTIONS = word_set("genre profession occupation job vocation career gender instrument sport hobby")
GIVEN_NAMES = word_set("""
    abraham adam agatha alan albert alexander alfred alice andrew ann anna anne anthony antonio arthur barack barbara
    benjamin bill bob brian bruce carl catherine charles charlotte chris christopher claude daniel david donald dorothy
    edgar edward elizabeth emily emma eric ernest francis frank franklin franz frederick friedrich gabriel george hans
    harry helen henry herman isaac jack jacques james jane jean jennifer jim joe johann johannes john jonathan jose
    joseph juan jules julia julius karl kevin leo leonardo lewis louis ludwig margaret maria marie mark martin mary
    matthew michael napoleon neil nelson nicholas nikola oscar pablo patrick paul percy peter philip pierre ralph
    richard robert roger ron ronald samuel sarah sigmund stephen steve steven susan theodore thomas tim tom victor
    vincent vladimir walter william winston wolfgang
""")
KNOWN_BY_FIRST_NAME = word_set("""
    leonardo michelangelo raphael rembrandt galileo dante napoleon jesus elvis cleopatra tycho attila
""")
NICKNAMES = [
    word_set(group)
    for group in _groups("""
        william bill billy, robert bob bobby, richard dick rick, james jim jimmy, john jack johnny, edward ted eddie,
        theodore teddy, elizabeth liz beth betty, margaret peggy maggie, charles charlie chuck, michael mike, joseph
        joe, thomas tom tommy, anthony tony, andrew andy, david dave, stephen steve steven, nicholas nick, katherine
        catherine kate, henry harry hank, abraham abe
    """)
]
# A name that starts with one of these is a different thing without it: "New Mexico", "South Africa".
QUALIFIERS = word_set("""
    new north south east west northern southern eastern western central upper lower great united san los las
""")
# Words that pick one of a set, so a phrase means something else without them: "red blood cells", "left ventricle".
CONTRASTS = QUALIFIERS | word_set("""
    red orange yellow green blue purple brown black white grey gray left right inner outer front back top bottom high
    low big small large little long short hot cold old young positive negative male female non anti semi sub vice
    before after above below beneath outside general special lack absence loss
""")
UNITS = {
    word: group.split()[0]
    for group in _groups("""
        kilometer kilometre km, meter metre m, centimeter centimetre cm, millimeter millimetre mm, mile mi, foot feet
        ft, inch inches, yard, kilogram kg, gram g, pound lb, ton tonne, ounce oz, liter litre, milliliter millilitre
        ml, gallon, second sec, minute min, hour hr, day, week, month, year, decade, century centuries, celsius
        centigrade c, fahrenheit f, kelvin, bc bce, ad ce, percent, dollar, euro
    """)
    for spelling in group.split()
    for word in (spelling, spelling + "s")
}
MONTHS = frozenset(map(str.lower, MONTH_NAMES))
WEEKDAYS = word_set("monday tuesday wednesday thursday friday saturday sunday")
STREETS = [
    tuple(group.split())
    for group in _groups("""
        street st, road rd, avenue ave av, boulevard blvd, lane ln, drive dr, court ct, place pl, square sq, terrace
        ter, parkway pkwy, highway hwy, circle cir, trail trl, crescent cres, way, close, row
    """)
]
STREET_PARTS = [
    tuple(group.split())
    for group in _groups("""
        north n, south s, east e, west w, northeast ne, northwest nw, southeast se, southwest sw, saint st, mount mt,
        fort ft, floor fl, building bldg, room rm
    """)
]
STATES = [
    (" ".join(group.split()[:-1]), group.split()[-1])
    for group in _groups("""
        alabama al, alaska ak, arizona az, arkansas ar, california ca, colorado co, connecticut ct, delaware de, florida
        fl, georgia ga, hawaii hi, idaho id, illinois il, indiana in, iowa ia, kansas ks, kentucky ky, louisiana la,
        maine me, maryland md, massachusetts ma, michigan mi, minnesota mn, mississippi ms, missouri mo, montana mt,
        nebraska ne, nevada nv, new hampshire nh, new jersey nj, new mexico nm, new york ny, north carolina nc, north
        dakota nd, ohio oh, oklahoma ok, oregon or, pennsylvania pa, rhode island ri, south carolina sc, south dakota
        sd, tennessee tn, texas tx, utah ut, vermont vt, west virginia wv, virginia va, washington wa, wisconsin wi,
        wyoming wy, district of columbia dc
    """)
]
HEDGES = word_set("early mid late usually typically sometime estimated average total up least median c ca")
ABBREVIATIONS = {month[:3]: month for month in MONTHS} | {
    "sept": "september",
    "mt": "mount",
    "st": "saint",
    "ltd": "limited",
}
SAME_THING = [
    ("United States", "United States of America", "USA", "US"),
    ("United Kingdom", "UK", "Great Britain", "Britain"),
    ("Soviet Union", "USSR"),
    ("World War I", "First World War", "WWI", "WW1"),
    ("World War II", "Second World War", "WWII", "WW2"),
]
OPPOSITES = [
    (word_set(pair.split("/")[0]), word_set(pair.split("/")[1]))
    for pair in _groups("""
        larger bigger greater largest biggest/smaller smallest, longer taller longest tallest/shorter shortest, higher
        highest/lower lowest, older oldest/younger newer youngest, faster fastest/slower slowest, heavier
        heaviest/lighter lightest, hotter warmer hottest/colder cooler coldest, closer nearer closest/farther further
        farthest, earlier/later, more/less fewer
    """)
]
