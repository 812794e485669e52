# The standard roster. docs/games.md#rosters explains the keys. To add a character, add a line.
#
# It comes in three waves of fifteen, so `roster_size` is 15, 30 or 45 in the shipped spaces.

characters:
  - {name: Pikeman,       class: attacker,  grade: 3, health: 80,  attack: 38, defence: 0.1,  area: line_2}
  - {name: Slinger,       class: attacker,  grade: 3, health: 65,  attack: 46, target: skip}
  - {name: Poacher,       class: attacker,  grade: 3, health: 60,  attack: 48, target: back}
  - {name: Duellist,      class: attacker,  grade: 4, health: 90,  attack: 66, defence: 0.15}
  - {name: Halberdier,    class: attacker,  grade: 4, health: 95,  attack: 34, defence: 0.15, area: column}
  - {name: Doorkeeper,    class: defender,  grade: 3, health: 130, attack: 14, defence: 0.35, taunt: true}
  - {name: Porter,        class: defender,  grade: 3, health: 150, attack: 22, defence: 0.25}
  - {name: Bastion,       class: defender,  grade: 4, health: 150, attack: 18, defence: 0.5,  taunt: true}
  - {name: Sparkler,      class: magician,  grade: 3, health: 50,  attack: 26, area: cross}
  - {name: Frostmaker,    class: magician,  grade: 3, health: 55,  attack: 26, target: skip, area: x}
  - {name: Stormcaller,   class: magician,  grade: 4, health: 55,  attack: 24, target: skip, area: square}
  - {name: Drummer,       class: supporter, grade: 3, health: 70,  boost: 0.5, area: cross}
  - {name: Herbalist,     class: supporter, grade: 3, health: 70,  heal: 25, area: square}
  - {name: Tinsmith,      class: supporter, grade: 3, health: 80,  defence: 0.1, guard: 0.3, area: column}
  - {name: Herald,        class: supporter, grade: 4, health: 75,  boost: 0.5, guard: 0.1, area: square}

  - {name: Lancer,        class: attacker,  grade: 4, health: 85,  attack: 38, defence: 0.1,  area: line_3}
  - {name: Cutpurse,      class: attacker,  grade: 4, health: 60,  attack: 68, target: back}
  - {name: Woodcutter,    class: attacker,  grade: 3, health: 90,  attack: 50, defence: 0.05}
  - {name: Harpooner,     class: attacker,  grade: 3, health: 70,  attack: 34, target: skip, area: line_2}
  - {name: Reaper,        class: attacker,  grade: 3, health: 70,  attack: 28, target: back, area: column}
  - {name: Jester,        class: defender,  grade: 3, health: 95,  attack: 10, defence: 0.55, taunt: true}
  - {name: Ox Driver,     class: defender,  grade: 4, health: 190, attack: 20, defence: 0.3,  area: column}
  - {name: Sapper,        class: defender,  grade: 3, health: 115, attack: 26, defence: 0.35, target: skip}
  - {name: Lamplighter,   class: magician,  grade: 3, health: 50,  attack: 32, area: line_3}
  - {name: Stargazer,     class: magician,  grade: 4, health: 55,  attack: 32, target: back, area: cross}
  - {name: Rainmaker,     class: magician,  grade: 3, health: 50,  attack: 18, area: square}
  - {name: Glassblower,   class: magician,  grade: 4, health: 60,  attack: 36, area: x}
  - {name: Piper,         class: supporter, grade: 3, health: 65,  boost: 0.8, area: line_3}
  - {name: Surgeon,       class: supporter, grade: 4, health: 80,  guard: 0.15, heal: 35, area: cross}
  - {name: Kite Flyer,    class: supporter, grade: 3, health: 65,  boost: 0.4, guard: 0.15, area: x}

  - {name: Falconer,      class: attacker,  grade: 4, health: 75,  attack: 62, defence: 0.05, target: skip}
  - {name: Thresher,      class: attacker,  grade: 3, health: 80,  attack: 28, defence: 0.1,  area: column}
  - {name: Quarryman,     class: attacker,  grade: 4, health: 105, attack: 44, defence: 0.2,  area: line_2}
  - {name: Ratcatcher,    class: attacker,  grade: 3, health: 55,  attack: 28, target: skip, area: line_3}
  - {name: Knife Grinder, class: attacker,  grade: 3, health: 75,  attack: 42, defence: 0.1,  target: back}
  - {name: Town Crier,    class: defender,  grade: 4, health: 185, attack: 16, defence: 0.35, area: line_2, taunt: true}
  - {name: Cooper,        class: defender,  grade: 3, health: 110, attack: 18, defence: 0.45}
  - {name: Scarecrow,     class: defender,  grade: 3, health: 160, attack: 8,  defence: 0.15, target: back, taunt: true}
  - {name: Bellfounder,   class: magician,  grade: 4, health: 50,  attack: 26, target: back, area: square}
  - {name: Fogweaver,     class: magician,  grade: 3, health: 55,  attack: 24, target: skip, area: cross}
  - {name: Tidewatcher,   class: magician,  grade: 4, health: 60,  attack: 40, target: skip, area: column}
  - {name: Candlemaker,   class: magician,  grade: 3, health: 45,  attack: 28, target: back, area: x}
  - {name: Quartermaster, class: supporter, grade: 4, health: 75,  boost: 0.8, heal: 10, area: cross}
  - {name: Tentmaker,     class: supporter, grade: 3, health: 75,  guard: 0.25, area: square}
  - {name: Cook,          class: supporter, grade: 3, health: 70,  boost: 0.5, heal: 20, area: column}
