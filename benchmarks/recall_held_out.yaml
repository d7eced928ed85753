# The handbook of an imaginary research station. It was written before the fusion was chosen, and not used to choose it.
# Model-written and model-labelled. A question's key is its kind, as in recall.yaml, and:
#   mixed: shares a word or two with the passage, and puts the rest in other words
- text: The generator is refuelled every second morning, and must be switched off while diesel is pumped.
  words: How often is the generator refuelled?
  meaning: Can I top up the power plant's tank with the engine running?
- text: Showers are limited to two minutes, since all fresh water is melted from snow.
  meaning: How long may I spend washing myself?
  mixed: Why must showers be so short?
- text: Nobody leaves the buildings alone when visibility is under a hundred metres.
  meaning: It is very foggy. May I go for a walk by myself?
  words: Can I leave alone when visibility is poor?
- text: Frostbitten fingers are warmed in lukewarm water, and never rubbed.
  meaning: My hand went white and numb from the cold.
  mixed: What is the first aid for frozen fingers?
- text: The satellite link is reserved for science data between midnight and six.
  meaning: Why is the internet so slow at night?
  words: When is the satellite link reserved?
- text: Breakfast is at seven, lunch at one and dinner at half past six.
  meaning: When do we eat?
  mixed: What time is dinner served in the evening?
- text: The cook needs a week's notice of allergies, and keeps nuts in a separate locker.
  meaning: Peanuts make my throat swell. Who should know?
  words: How much notice of allergies does the cook need?
- text: Keep five metres from penguins and fifteen from seals, and never feed them.
  meaning: How close can I get to the wildlife?
  mixed: May I give the penguins some of my sandwich?
- text: All rubbish is sorted, compacted and shipped out in March. Nothing is burnt or buried.
  meaning: What happens to our garbage?
  words: Is rubbish burnt?
- text: Snowmobile drivers wear a helmet, and stay on the flagged route.
  meaning: Do I need head protection on a skidoo?
  mixed: What are the rules for riding a snowmobile?
- text: A field party calls the station by radio at eight each evening. A search begins after two missed calls.
  meaning: What if an expedition stops checking in?
  words: When does a field party call by radio?
- text: The doctor holds a surgery each morning, and can fill or pull a tooth.
  meaning: Is there a dentist?
  mixed: My tooth aches badly and I need help today.
- text: Laundry is done once a week, by the rota on the door of the boiler room.
  meaning: When can I wash my clothes?
  words: Where is the laundry rota?
- text: Alcohol is served only on Saturdays, at two drinks for each person.
  meaning: Can I have a beer?
  mixed: How much alcohol am I allowed over a weekend?
- text: Ice cores are stored at minus thirty, in labelled tubes, with the top end marked in red.
  words: At what temperature are ice cores stored?
  mixed: Which way up does a core go in its sleeve?
- text: Weather balloons are launched at eleven, unless the wind is over forty knots.
  words: When are weather balloons launched?
  mixed: Do we still send up the balloon in a gale?
- text: Post arrives with the supply ship, twice a year. Parcels may weigh up to five kilograms.
  meaning: Can my family mail me a package?
  words: How much may parcels weigh?
- text: The gym has a treadmill, a rowing machine and free weights, and is open all night.
  meaning: Where can I work out?
  mixed: Is the gym available at three in the morning?
- text: Bedrooms are shared by two in summer. Corridors are quiet from ten at night.
  meaning: Will I have a roommate?
  words: Are bedrooms shared in summer?
- text: Goggles or dark glasses are worn outside on bright days, against snow blindness.
  meaning: How do I protect my eyes from the glare?
  mixed: Do I have to put on goggles when it is sunny?
- text: Crossing a glacier needs a rope, a harness and a guide, because of hidden crevasses.
  words: What does crossing a glacier need?
  mixed: Is it dangerous to hike over the glacier?
- text: Spilt fuel is contained with absorbent pads, and reported to the station leader within an hour.
  meaning: I knocked over a can of petrol.
  words: To whom is spilt fuel reported?
- text: Drones may fly up to 120 metres, and not while an aircraft is expected.
  meaning: How high can I take my quadcopter?
  mixed: Are drones permitted when the plane is due?
- text: Wages go into your home bank account monthly, with a supplement for those who stay over winter.
  meaning: How do I get paid?
  mixed: Is there extra money for staying the winter?
- text: A counsellor can be reached by video call, in confidence, by anyone who feels low or lonely.
  meaning: I am depressed and homesick.
  words: How can a counsellor be reached?
- text: Candles and smoking are forbidden indoors. Fire is the greatest danger in such dry air.
  meaning: Where may I light a cigarette?
  words: Are candles forbidden?
- text: Boots are scrubbed with disinfectant before each landing, so that no seeds or germs are brought in.
  meaning: How do we keep invasive species out?
  mixed: Why must I clean my boots?
- text: Divers go in pairs, on a line, and stay under for no more than thirty minutes.
  meaning: What is the time limit for scuba?
  words: Do divers go in pairs?
- text: The greenhouse grows lettuce, tomatoes and herbs under lamps. Volunteers are welcome.
  meaning: Are there any fresh vegetables?
  mixed: Can I help out in the greenhouse on my day off?
- text: Rocks, fossils, feathers and bones may not be taken home without a permit.
  meaning: Can I keep a pebble as a souvenir?
  words: May fossils be taken home?
- text: Alarm A-17 means that the freezer is warming. Move the samples to the cold porch.
  code: The panel is showing A-17, what now?
- text: Alarm A-71 means that carbon monoxide is high in the garage. Open both doors.
  code: A-71 keeps going off.
- text: Alarm A-77 means that the melt tank is nearly empty. Shovel in more snow.
  code: What should I do about A-77?
- text: Hut Skarvholm has four bunks, a stove and food for twenty days.
  code: We are thinking of spending the weekend at Skarvholm, is that possible?
- text: Hut Tindevik was closed after a storm took its roof.
  code: Any news about Tindevik?
- text: Ngozi Adeyemi-Voss looks after the seismometers and the magnetometer.
  code: I was told to talk to Voss about my problem.
- text: The program qcflag marks doubtful readings before they are sent to the archive.
  code: My laptop crashes whenever I start qcflag.
- text: Set OZ_CAL_PATH to the folder of calibration files before starting the ozone instrument.
  code: It complains that OZ_CAL_PATH is missing.
- text: Permit 2291/B covers blood samples from skuas, and runs out in February.
  code: Is 2291/B still valid?
- text: Permit 2219/B covers moss from the northern ridge, up to fifty grams.
  code: What are we allowed to do under 2219/B?
- text: The library lends novels and films. Return them before the last ship leaves.
- text: Everyone takes a turn at washing dishes and mopping floors, about once a fortnight.
- text: The runway is groomed the day before a flight, and marked with black flags.
- text: Batteries lose charge quickly in the cold, so carry spares in an inside pocket.
- text: Visitors from cruise ships may come ashore in groups of twenty, for an hour.
- text: The workshop's lathe and welder are used only by those whom the mechanic has trained.
- text: Clocks at the station keep the time of the port that supplies it.
- text: Midwinter is marked with a feast, home-made presents and three days of rest.
- text: Chemicals are kept in the yellow cabinet, and each use is written in its log.
- text: Lights that face the sea are shaded at night, so that petrels do not fly into them.
