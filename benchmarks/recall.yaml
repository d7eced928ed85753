# The handbook of an imaginary shop, and questions that each have one passage for an answer.
# Model-written and model-labelled. A question's key is its kind:
#   words: uses the passage's own words    meaning: avoids them    code: turns on a name or number
- text: Refunds are possible for thirty days after delivery, if the goods are unused and in their packaging.
  words: For how many days after delivery are refunds possible?
- text: A refund goes back to the card that paid, and takes up to five working days to appear on the statement.
  meaning: When will I see my money again?
- text: Earrings, swimwear and mattresses cannot be returned once the hygiene seal is broken.
  meaning: I tried on a bikini and it is too small. Will you take it back?
- text: Return labels are printed from the order page. We pay the postage only if the item is faulty.
  words: Who pays the postage on a return?
- text: Gift cards expire after two years, and cannot be exchanged for cash.
  meaning: Is the voucher from my birthday still valid?
- text: Sale items may be exchanged for another size or colour, but are not refunded.
  words: Can sale items be exchanged?
- text: Standard delivery takes three to five working days, and is free for orders over 40 euros.
  meaning: How much must I spend to avoid a shipping charge?
- text: Express delivery arrives the next working day if the order is placed before two in the afternoon.
  meaning: I need it tomorrow. What is the cut-off?
- text: If nobody is at home, the courier tries once more and then leaves the parcel at a pickup point for a week.
  words: What does the courier do if nobody is at home?
- text: Orders sent outside the European Union may be charged customs duty, which the recipient pays.
  meaning: Are there import taxes on a package to Canada?
- text: Furniture is carried to the room of your choice by two people, up to the fourth floor.
  meaning: Will they bring the sofa upstairs?
- text: A parcel counts as lost when its tracking has not changed for ten days. We then send a replacement.
  words: When does a parcel count as lost?
- text: The delivery address can be changed until the order is packed.
  meaning: I have moved house since buying. Can it go somewhere else?
- text: Lithium batteries travel by road only, so they cannot be sent to islands or by express.
  words: Can lithium batteries be sent by express?
- text: We accept debit cards, credit cards and bank transfers, but neither cheques nor cash on delivery.
  words: Do you accept bank transfers?
- text: Purchases over 300 euros can be split into three monthly instalments, with no interest.
  meaning: Can I spread the cost of something expensive?
- text: Business customers get an invoice with their VAT number, payable within thirty days.
  words: Do business customers get an invoice?
- text: A card is charged when the order ships. Until then the amount is only reserved.
  meaning: At what point do you take the payment?
- text: If a competitor advertises the same product for less within a week of purchase, we pay the difference.
  meaning: I saw it cheaper elsewhere.
- text: Students get ten per cent off with a university email address.
  meaning: Is there a discount for people at college?
- text: Error E-104 means that the kettle has boiled dry. Let it cool for ten minutes, then refill it.
  code: What does E-104 mean?
- text: Error E-140 means that the kettle's lid sensor is stuck. Open and close the lid firmly.
  code: My kettle shows E-140.
- text: Error E-401 means that the dishwasher cannot drain. Clean the filter and straighten the hose.
  code: How do I fix error E-401?
- text: Error E-410 means that the dishwasher is getting no water. Check that the tap is open.
  code: The dishwasher says E-410.
- text: Error E-114 means that the oven's fan has failed. Switch it off at the wall and book a repair.
  code: error E-114
- text: Error E-141 means that the oven door is locked for cleaning. It opens when the oven has cooled.
  code: What is E-141 on the display?
- text: Error E-411 means that the washing machine's load is unbalanced. Spread the laundry and start again.
  meaning: The drum bangs and shakes when spinning clothes.
- text: The KT-200 kettle holds 1.2 litres and draws 1,800 watts.
  code: How much does the KT-200 hold?
- text: The KT-220 kettle holds 1.7 litres and keeps water warm for half an hour.
  code: KT-220 capacity
- text: The KT-300 kettle has five temperature settings and a glass body.
  code: Tell me about the KT-300.
- text: The VC-55 vacuum cleaner takes bags of type G, sold in packs of four.
  code: Which bags fit the VC-55?
- text: The VC-65 vacuum cleaner is cordless, and runs for forty minutes on a charge.
  code: How long does the VC-65 run?
- text: The VC-56 vacuum cleaner was withdrawn because its cable could overheat. Owners get a new one.
  code: Is my VC-56 safe?
- text: Part 88213 is the rubber door seal for all our washing machines.
  code: What is part 88213?
- text: Part 88231 is the lower spray arm for the slim dishwasher.
  code: I was told to order 88231.
- text: Part 83821 is the charcoal filter for cooker hoods, and lasts about six months.
  code: part 83821
- text: Form HR-7 requests unpaid leave, and needs a manager's signature.
  code: What is form HR-7 for?
- text: Form HR-17 reports an accident at work, and is due within a day.
  code: When is HR-17 due?
- text: Form FN-7 adds a new supplier, with its bank details confirmed by telephone.
  code: Who needs FN-7?
- text: Project Larkspur replaces the tills in every shop by the end of spring.
  code: What is Larkspur?
- text: Project Samphire moves the warehouse to a larger site near the port.
  code: Any news of Samphire?
- text: The code WINTER15 takes fifteen per cent off heaters and blankets.
  code: What does WINTER15 apply to?
- text: The code WELCOME10 takes ten euros off a first order.
  code: Can I use WELCOME10 twice?
- text: Electrical goods have a warranty of two years, which covers parts and labour but not accidental damage.
  words: Does the warranty cover accidental damage?
- text: Repairs take about two weeks. A loan appliance is offered if they take longer.
  meaning: Can I borrow a fridge while mine is being fixed?
- text: Descale a kettle every month with citric acid, and rinse it twice.
  meaning: How do I get rid of the white chalky crust?
- text: Cast iron pans should be dried at once and wiped with oil. Never put them in the dishwasher.
  meaning: How do I stop my skillet from rusting?
- text: We collect old appliances for recycling, free of charge, when we deliver new ones.
  words: Do you collect old appliances?
- text: Wool blankets are washed cold by hand and dried flat.
  words: How are wool blankets washed?
- text: To reset a password, follow the link that we email you. It works for one hour.
  meaning: I cannot remember my login.
- text: Closing an account erases its personal data after ninety days, except for invoices.
  meaning: How do I make you delete everything you know about me?
- text: The newsletter goes out on Thursdays. Every issue has a link to unsubscribe.
  meaning: Stop sending me marketing mail.
- text: Loyalty points are earned at one for each euro, and lapse after a year with no purchase.
  words: When do loyalty points lapse?
- text: Reviews are published after moderation, and only from customers who bought the product.
  words: Why are reviews not published at once?
- text: Shops open from nine to seven on weekdays, and from ten to four on Saturdays. They are closed on Sundays.
  meaning: What are your weekend hours?
- text: Every shop has a ramp, a lift and an accessible toilet. Assistance dogs are welcome.
  meaning: Can I visit in a wheelchair?
- text: Staff have twenty-eight days of annual leave, and may carry five into the next year.
  words: How much annual leave may staff carry into next year?
- text: Anyone who is ill tells their manager before ten. A doctor's note is needed from the fourth day.
  meaning: I woke up with flu and cannot work. What do I do?
- text: Parental leave is twenty weeks on full pay, for either parent.
  meaning: How much time off do I get for a new baby?
- text: Salaries are paid on the twenty-fifth of the month, or the working day before it.
  words: On which day are salaries paid?
- text: Overtime is paid at one and a half times the hourly rate, and must be agreed beforehand.
  words: What is the rate for overtime?
- text: Office staff may work from home on two days a week.
  words: May office staff work from home?
- text: Travel expenses are claimed within a month, with receipts. Trains are second class.
  words: How are travel expenses claimed?
- text: The notice period is one month in the first year, and three months after that.
  words: How long is the notice period?
- text: Gifts from suppliers worth more than 30 euros must be declined or declared.
  meaning: A vendor offered me concert tickets. May I keep them?
- text: A lost or stolen laptop is reported to the help desk at once, so that it can be wiped.
  words: To whom is a stolen laptop reported?
- text: When the fire alarm sounds, leave by the nearest exit and gather in the car park.
  words: Where do we gather when the fire alarm sounds?
- text: Only staff with a current licence may drive a forklift, and never with a passenger.
  words: Who may drive a forklift?
- text: Boxes over 25 kilograms are lifted by two people or with a trolley.
- text: Stock is counted on the first Monday of each quarter, before the shops open.
- text: Damaged stock is photographed, written off and kept for the insurer for sixty days.
- text: Tills are counted by two people at closing, and any difference over five euros is logged.
- text: Knives are sold only to adults, and the courier asks for proof of age.
- text: Items that are out of stock can be reserved, and are charged when they arrive.
- text: Orders can be collected from a shop after two hours, and are held for five days.
- text: Complaints are answered within three working days, and may be taken to the ombudsman after eight weeks.
- text: Gift wrapping costs three euros, and comes with a receipt that shows no prices.
- text: Gas cookers are installed only by a registered engineer, for a fee of 90 euros.
- text: New staff are on probation for three months, with a review every four weeks.
- text: Uniforms are supplied free, and are handed back on the last day of work.
